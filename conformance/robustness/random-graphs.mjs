// Compares compiled programs on the GPU with their plain graphs, in several processes. The `extreme` graphs have numbers
// at the ends of each type's range, and run fused and unfused, in each precision by turns. The `general` ones are
// compiled once and run at many sizes. `sanitized` is how many of the first and last kinds run under compute-sanitizer.
//
//   node conformance/robustness/random-graphs.mjs [--count 2000] [--extreme 2000] [--general 2000] [--sanitized 40]
//     [--first 0] [--jobs N]

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import { judge, optionsFrom } from './options.mjs';

const { count, extreme, general, sanitized, first, jobs } = optionsFrom({
  count: 2000,
  extreme: 2000,
  general: 2000,
  sanitized: 40,
  first: 0,
  jobs: availableParallelism(),
});
const VITEST = join(dirname(createRequire(import.meta.url).resolve('vitest/package.json')), 'vitest.mjs');
// A plan that a library declines is reported as an error of the API, and is no fault.
const SANITIZER = ['compute-sanitizer', '--target-processes=all', '--error-exitcode=9', '--report-api-errors=no'];

const KINDS = [
  { name: 'graphs', total: count, file: 'packages/cuda/src/random-graphs.test.ts' },
  { name: 'extreme graphs', total: extreme, file: 'packages/runtime/src/extreme-graphs.test.ts' },
  {
    name: 'general graphs',
    total: general,
    file: 'packages/runtime/src/programs/general-programs.test.ts',
    on: 'GPU.*',
  },
];
const SANITIZED = [KINDS[0], KINDS[2]]
  .filter(({ total }) => total > 0)
  .map((kind) => ({ ...kind, name: `${kind.name} under compute-sanitizer`, total: sanitized, prefix: SANITIZER }));

function shardsOf(kind) {
  const { total, prefix } = kind;
  const size = prefix ? 10 : Math.min(125, Math.ceil(total / jobs)) || 1;
  return Array.from({ length: Math.ceil(total / size) }, (_, i) => {
    return { kind, from: first + i * size, to: first + Math.min(total, (i + 1) * size) };
  });
}

/** Gives how many of the shard's graphs did not pass. */
async function run({ kind: { file, on = '', prefix = [] }, from, to }) {
  const test = ['run', file, '-t', `${on}random graph \\d+`, '--reporter=dot'];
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

const failed = new Map([...SANITIZED, ...KINDS].map((kind) => [kind, 0]));
const queue = [...failed.keys()].flatMap(shardsOf);
async function work() {
  for (let shard = queue.shift(); shard; shard = queue.shift()) {
    const failures = await run(shard);
    failed.set(shard.kind, failed.get(shard.kind) + failures);
  }
}
await Promise.all(Array.from({ length: jobs }, work));
for (const [{ name, total }, failures] of failed) judge(`failures among ${total} ${name}`, failures, 0);
