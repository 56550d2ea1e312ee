# For a runner of your own with the label "gpu": an NVIDIA GPU that nothing else uses, cuDNN 9, the build tools, and a
# python3 with PyTorch, torchvision, transformers and onnxscript. Pull requests may be anyone's, so none reaches it.
name: GPU

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      accept:
        description: Make this run the new baseline
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: gpu

jobs:
  with-gpu:
    # Without such a runner the job would wait for a day, so set the repository's variable GPU_RUNNER to true.
    if: vars.GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, x64, gpu]
    timeout-minutes: 60
    env:
      SINTER_DEVICE: cuda
      BASELINE: conformance/results/baseline.json
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: npm test

      # The baseline changes only when it is asked to, so that small slowdowns add up and are caught.
      - if: ${{ !inputs.accept }}
        id: baseline
        uses: actions/cache/restore@v4
        with:
          path: ${{ env.BASELINE }}
          key: baseline-${{ runner.name }}-${{ github.run_id }}
          restore-keys: baseline-${{ runner.name }}-
      - name: Parity and speed
        run: |
          if [ -f "$BASELINE" ]; then
            npm run conformance -- --profile --baseline "$BASELINE"
          else
            npm run conformance -- --profile
            cp conformance/results/latest.json "$BASELINE"
          fi
      - if: ${{ !steps.baseline.outputs.cache-matched-key }}
        uses: actions/cache/save@v4
        with:
          path: ${{ env.BASELINE }}
          key: baseline-${{ runner.name }}-${{ github.run_id }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance-gpu
          path: conformance/results
