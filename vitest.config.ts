import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const folders = {
  core: 'packages/core',
  cpu: 'packages/cpu',
  cuda: 'packages/cuda',
  runtime: 'packages/runtime',
  tensor: 'packages/tensor',
  tfjs: 'integrations/tfjs',
  onnxruntime: 'integrations/onnxruntime',
  native: 'native',
};

export default defineConfig({
  resolve: {
    // Tests read each package's source, so a change needs no build before it is tested.
    alias: Object.entries(folders).map(([name, folder]) => ({
      find: new RegExp(`^@sinter/${name}(/\\w+)?$`),
      replacement: fileURLToPath(new URL(`${folder}/src$1/index.ts`, import.meta.url)),
    })),
  },
  test: {
    include: ['{packages,integrations,native,conformance,examples,scripts}/**/*.test.{ts,mjs}'],
    env: { SINTER_DEVICE: process.env.SINTER_DEVICE ?? 'cpu' },
    maxWorkers: '100%',
    execArgv: ['--expose-gc'],
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
