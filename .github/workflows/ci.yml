name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  without-gpu:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Keep the pinned headers and test data
        uses: actions/cache@v4
        with:
          path: .cache
          key: downloads-${{ hashFiles('scripts/setup/pins.mjs', 'conformance/src/assets/*.ts') }}
      - run: .ci/run
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance
          path: conformance/results

  addons:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends wine wine64 qemu-user
      - run: npm run test:platforms
      - uses: actions/upload-artifact@v4
        with:
          name: addons
          path: .cache/platforms/*-*/*.node
          include-hidden-files: true

  # The tests that need no compiler for the host, on the addons that the tarballs carry.
  native:
    needs: addons
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, ubuntu-24.04-arm]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    env:
      ONNXRUNTIME_NODE_INSTALL: skip
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
          cache: npm
      - uses: actions/download-artifact@v4
        with:
          name: addons
          path: native/prebuilds
      - run: npm ci --ignore-scripts
      - run: node --input-type=module -e "(await import('./scripts/setup/builds.mjs')).buildPackages()"
      - run: node scripts/testing/sample.mjs
        env:
          SINTER_DEVICE: cpu
      - run: >-
          npx vitest run packages/core packages/cpu packages/tensor integrations
          --exclude "**/{names,kernel,file-system}.test.ts"
