// Compares compiled programs on the GPU with their plain graphs, in several processes. The `extreme` graphs have numbers
// at the ends of each type's range, and run fused and unfused, in each precision by turns.
//
//   node conformance/robustness/random-graphs.mjs [--count 2000] [--extreme 2000] [--sanitized 40] [--first 0] [--jobs N]

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { judge, optionsFrom } from './options.mjs';

const { count, extreme, sanitized, first, jobs } = optionsFrom({
  count: 2000,
  extreme: 2000,
  sanitized: 40,
  first: 0,
  jobs: availableParallelism(),
});
const VITEST = join(dirname(createRequire(import.meta.url).resolve('vitest/package.json')), 'vitest.mjs');
// A plan that a library declines is reported as an error of the API, and is no fault.
const SANITIZER = ['compute-sanitizer', '--target-processes=all', '--error-exitcode=9', '--report-api-errors=no'];

const TESTS = {
  plain: 'packages/cuda/src/random-graphs.test.ts',
  sanitized: 'packages/cuda/src/random-graphs.test.ts',
  extreme: 'packages/runtime/src/extreme-graphs.test.ts',
};

function shardsOf(kind, total, size = Math.min(125, Math.ceil(total / jobs)) || 1) {
  return Array.from({ length: Math.ceil(total / size) }, (_, i) => {
    return { kind, from: first + i * size, to: first + Math.min(total, (i + 1) * size) };
  });
}

/** Gives how many of the shard's graphs did not pass. */
async function run({ kind, from, to }) {
  const prefix = kind === 'sanitized' ? SANITIZER : [];
  const test = ['run', TESTS[kind], '-t', 'random graph \\d+', '--reporter=dot'];
  const [command, ...rest] = [...prefix, process.execPath, VITEST, ...test];
  const env = { SINTER_DEVICE: 'cuda', ...process.env, RANDOM_SEEDS: `${from}-${to}`, NO_COLOR: '1' };
  const child = spawn(command, rest, { env, cwd: join(import.meta.dirname, '../..') });
  const [out, errors, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const passed = Number(/Tests .*?(\d+) passed/.exec(out)?.[1] ?? 0);
  if (status === 0 && passed === to - from) return 0;
  const telling = `${out}\n${errors}`.split('\n').filter((line) => /FAIL|Error|=========|^\+ /.test(line));
  console.log(`${command} with RANDOM_SEEDS=${from}-${to} ended with ${status}:\n${telling.slice(0, 30).join('\n')}`);
  return Math.max(1, to - from - passed);
}

const queue = [...shardsOf('sanitized', sanitized, 10), ...shardsOf('plain', count), ...shardsOf('extreme', extreme)];
const failed = { plain: 0, extreme: 0, sanitized: 0 };
async function work() {
  for (let shard = queue.shift(); shard; shard = queue.shift()) {
    const failures = await run(shard);
    failed[shard.kind] += failures;
  }
}
await Promise.all(Array.from({ length: jobs }, work));
judge(`failures among ${count} graphs`, failed.plain, 0);
judge(`failures among ${extreme} extreme graphs`, failed.extreme, 0);
judge(`failures among ${sanitized} under compute-sanitizer`, failed.sanitized, 0);
