// Runs all the tests, once `setup.mjs --tests` has been run. The suites use one core each, so they run beside vitest.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ROOT } from './setup/commands.mjs';
import { SHORT_RUN_FLAGS } from './setup/short-runs.mjs';

const VITEST = ['node_modules/vitest/vitest.mjs', 'run'];
const SUITES = [
  ['conformance/dist/main.js', '--test'],
  ['conformance/tfjs-suite/run.mjs'],
  ['conformance/onnx-suite/run.mjs'],
  ['conformance/onnx-suite/run.mjs', '--open'],
  ['conformance/apps/run.mjs', '--quick'],
];

/**
 * @param {string[]} args
 * @param {'inherit' | 'pipe'} output What is piped is kept, so that two programs' lines are not mixed.
 */
async function run(args, output) {
  const start = performance.now();
  const child = spawn(process.execPath, [...SHORT_RUN_FLAGS, ...args], {
    cwd: ROOT,
    stdio: ['ignore', output, output],
  });
  /** @type {Buffer[]} */
  const chunks = [];
  for (const stream of [child.stdout, child.stderr]) stream?.on('data', (chunk) => chunks.push(chunk));
  const [status, signal] = await once(child, 'close');
  const ending = status === 0 ? 'passed' : `FAILED with ${signal ?? `status ${status}`}`;
  const summary = `node ${args.join(' ')}: ${ending} after ${((performance.now() - start) / 1000).toFixed(0)} s`;
  return { passed: status === 0, summary, text: Buffer.concat(chunks) };
}

const vitest = run(VITEST, 'inherit');
const results = [vitest];
let printed = vitest.then(() => {});
for (const args of SUITES) {
  const result = await run(args, 'pipe');
  results.push(Promise.resolve(result));
  printed = printed.then(() => void process.stdout.write(result.text));
}
await printed;
for (const { passed, summary } of await Promise.all(results)) {
  console.log(summary);
  if (!passed) process.exitCode = 1;
}
