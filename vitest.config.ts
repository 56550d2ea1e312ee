import { fileURLToPath } from 'node:url';
import { defaultExclude, defineConfig } from 'vitest/config';
import { SHORT_RUN_FLAGS } from './scripts/setup/short-runs.mjs';

const folders = {
  core: 'packages/core',
  cpu: 'packages/cpu',
  cuda: 'packages/cuda',
  runtime: 'packages/runtime',
  serving: 'packages/serving',
  distributed: 'packages/distributed',
  tensor: 'packages/tensor',
  tfjs: 'integrations/tfjs',
  onnxruntime: 'integrations/onnxruntime',
  native: 'native',
};

const testsIn = (folder: string): string => `${folder}/**/*.test.{ts,mjs}`;

/** Their tests leave nothing behind and mock no module, so one process runs many files, and loads the sources once. */
const COMPILER = testsIn('packages/{core,cpu}');
const OPERATORS = testsIn('integrations/onnxruntime/src/lower');

const projects = [
  { name: 'compiler', include: [COMPILER], isolate: false },
  {
    name: 'operators',
    include: [OPERATORS],
    isolate: false,
    setupFiles: ['integrations/onnxruntime/src/testing/restart-noise.ts'],
  },
  {
    name: 'isolated',
    include: [testsIn('{packages,integrations,cli,native,conformance,examples,scripts}')],
    exclude: [...defaultExclude, COMPILER, OPERATORS],
  },
];

export default defineConfig({
  resolve: {
    // Tests read each package's source, so a change needs no build before it is tested.
    alias: Object.entries(folders).map(([name, folder]) => ({
      find: new RegExp(`^@sinter/${name}(/\\w+)?$`),
      replacement: fileURLToPath(new URL(`${folder}/src$1/index.ts`, import.meta.url)),
    })),
  },
  test: {
    projects: projects.map((test) => ({ extends: true, test })),
    env: { SINTER_DEVICE: process.env.SINTER_DEVICE ?? 'cpu' },
    maxWorkers: '100%',
    execArgv: ['--expose-gc', ...SHORT_RUN_FLAGS],
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
