// Compares compiled programs on the GPU with their plain graphs, in several processes.
//
//   node conformance/robustness/random-graphs.mjs [--count 2000] [--sanitized 40] [--first 0] [--jobs N]

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { judge, optionsFrom } from './options.mjs';

const { count, sanitized, first, jobs } = optionsFrom({
  count: 2000,
  sanitized: 40,
  first: 0,
  jobs: availableParallelism(),
});
const VITEST = join(dirname(createRequire(import.meta.url).resolve('vitest/package.json')), 'vitest.mjs');
// A plan that a library declines is reported as an error of the API, and is no fault.
const SANITIZER = ['compute-sanitizer', '--target-processes=all', '--error-exitcode=9', '--report-api-errors=no'];

function shardsOf(total, size, prefix) {
  return Array.from({ length: Math.ceil(total / size) }, (_, i) => {
    return { from: first + i * size, to: first + Math.min(total, (i + 1) * size), prefix };
  });
}

/** Gives how many of the shard's graphs did not pass. */
async function run({ from, to, prefix }) {
  const test = ['run', 'packages/cuda/src/random-graphs.test.ts', '-t', 'random graph \\d+', '--reporter=dot'];
  const [command, ...rest] = [...prefix, process.execPath, VITEST, ...test];
  const env = { SINTER_DEVICE: 'cuda', ...process.env, RANDOM_SEEDS: `${from}-${to}`, NO_COLOR: '1' };
  const child = spawn(command, rest, { env, cwd: join(import.meta.dirname, '../..') });
  const [out, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const passed = Number(/Tests .*?(\d+) passed/.exec(out)?.[1] ?? 0);
  if (status === 0 && passed === to - from) return 0;
  const telling = `${out}\n${errors}`.split('\n').filter((line) => /FAIL|Error|=========/.test(line));
  console.log(`${command} with RANDOM_SEEDS=${from}-${to} ended with ${status}:\n${telling.slice(0, 30).join('\n')}`);
  return Math.max(1, to - from - passed);
}

const queue = [...shardsOf(sanitized, 10, SANITIZER), ...shardsOf(count, Math.min(100, Math.ceil(count / jobs)), [])];
const failed = { plain: 0, sanitized: 0 };
async function work() {
  for (let shard = queue.shift(); shard; shard = queue.shift()) {
    const failures = await run(shard);
    failed[shard.prefix.length > 0 ? 'sanitized' : 'plain'] += failures;
  }
}
await Promise.all(Array.from({ length: jobs }, work));
judge(`failures among ${count} graphs`, failed.plain, 0);
judge(`failures among ${sanitized} under compute-sanitizer`, failed.sanitized, 0);
