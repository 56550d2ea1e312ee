// The addon's threads, with the real NVRTC, in processes of their own.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { describe, expect, onTestFinished, test } from 'vitest';
import { NVRTC } from './testing/nvrtc.js';

const PROGRAM = fileURLToPath(new URL('./testing/compiling-process.mjs', import.meta.url));

/** Runs a scenario, sends `signal` when it says that it is ready, and gives how it ended and how long after that. */
async function outcomeOf(scenario, signal) {
  const child = spawn(process.execPath, [PROGRAM, NVRTC, scenario]);
  onTestFinished(() => child.kill('SIGKILL'));
  let [output, readyAt] = ['', Number.NaN];
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (data) => {
      output += data;
      if (!Number.isNaN(readyAt) || !output.includes('ready\n')) return;
      readyAt = performance.now();
      if (signal) child.kill(signal);
    });
  }
  const [status, endedBy] = await once(child, 'close');
  return {
    end: status ?? endedBy,
    output: output.replace('ready\n', ''),
    seconds: (performance.now() - readyAt) / 1000,
  };
}

/** Far less than the compilations that are under way would take. */
const MAX_SECONDS = 5;

test.each([
  ['is awaited', 0, 'yielded: true, compiled: true\n'],
  ['is hurried or cancelled', 0, 'overtook: true, dropped: true\n'],
  ['is left running', 0, ''],
  ['meets process.exit', 7, ''],
  ['meets an uncaught error', 1, expect.stringContaining('unforeseen')],
  ['meets the end of its worker', 0, 'compiled: true\n'],
  ['is in a worker at process.exit', 7, ''],
  ['blocks a worker at process.exit', 7, ''],
  ['leaves the limits alone', 0, 'same: true\n'],
])('a job that %s', async (scenario, end, output) => {
  const outcome = await outcomeOf(scenario);
  expect(outcome).toMatchObject({ end, output });
  expect(outcome.seconds).toBeLessThan(MAX_SECONDS);
});

describe.each(['SIGTERM', 'SIGINT'])('%s', (signal) => {
  test.each(['during', 'after'])('ends the process %s compiling', async (when) => {
    const outcome = await outcomeOf(`signal ${when}, handler never`, signal);
    expect(outcome).toMatchObject({ end: signal, output: '' });
    expect(outcome.seconds).toBeLessThan(MAX_SECONDS);
  });

  test.each([
    ['during', 'before'],
    ['during', 'during'],
    ['after', 'before'],
    ['after', 'during'],
    ['after', 'after'],
  ])('sent %s compiling reaches a handler that was installed %s', async (when, installed) => {
    const outcome = await outcomeOf(`signal ${when}, handler ${installed}`, signal);
    expect(outcome).toMatchObject({ end: 5, output: `heard ${signal}\n` });
  });
});
