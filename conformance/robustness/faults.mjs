// Damaged and shared caches, deterministic results between processes, and a fatal CUDA error. It needs a GPU.
//
//   node conformance/robustness/faults.mjs

import { equal, match, rejects, throws } from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { hash } from 'node:crypto';
import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { neg } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import * as sn from '@sinter/tensor';
import { checkAgreement, FRONTENDS, openClassifier } from './classifiers.mjs';

const CHILDREN = {
  async classify() {
    const job = (await openClassifier('tensor'))(4);
    for (let run = 0; run < 24; run++) await job();
    return [...(await job())];
  },
  /** The digests of the gradients of 40 equal steps, whose sums the default engines take in no fixed order. */
  async differentiate() {
    const wave = (...shape) =>
      sn.tensor(
        Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * i)),
        shape,
      );
    const rows = sn.tensor(
      Int32Array.from({ length: 16 * 24 * 24 }, (_, i) => (i * i) % 7),
      [16, 24, 24],
    );
    const loss = ({ table, first, second }) => {
      const x = sn.conv2d(sn.take(table, rows), first, { padding: 1, layout: 'channels-last' });
      return sn.sum(sn.tanh(sn.mul(sn.conv2d(x, second, { stride: 2, layout: 'channels-last' }), 0.01)));
    };
    const [step, weights] = [
      sn.compile(sn.grad(loss)),
      { table: wave(7, 32), first: wave(32, 3, 3, 32), second: wave(32, 3, 3, 32) },
    ];
    const digestOf = (gradients) =>
      Object.values(gradients)
        .map((gradient) => hash('sha1', gradient.dataSync()))
        .join();
    return [...new Set(Array.from({ length: 40 }, () => sn.scope(() => digestOf(step(weights)))))];
  },
};

async function child(name, variables, limits = '') {
  const command = ['-c', `${limits} exec "$@"`, 'sh', process.execPath, import.meta.filename, name];
  const { stdout, stderr } = await promisify(execFile)('sh', command, { env: { ...process.env, ...variables } });
  return { result: JSON.parse(stdout), warnings: stderr };
}

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true }).flatMap((entry) =>
    entry.isFile() ? join(entry.parentPath, entry.name) : [],
  );

async function checkCaches(folder) {
  const expected = await CHILDREN.classify();
  async function classify(cache, { warning, limits } = {}) {
    const { result, warnings } = await child('classify', { SINTER_CACHE_DIR: join(folder, cache) }, limits);
    checkAgreement(`with the cache '${cache}'`, result, expected);
    equal(warnings.match(/SINTER_NO_CACHE/g)?.length ?? 0, warning ? 1 : 0, warnings);
    if (warning) match(warnings, warning);
  }
  await Promise.all([classify('shared'), classify('shared')]);
  console.log(`ok   two processes filled one cache with ${filesIn(join(folder, 'shared')).length} files`);

  const damages = [(data) => data.subarray(0, data.length >> 1), (data) => data.fill(255, data.length >> 1), () => ''];
  for (const [i, path] of filesIn(join(folder, 'shared')).entries())
    writeFileSync(path, damages[i % 3](readFileSync(path)));
  writeFileSync(join(folder, 'file'), '');
  await Promise.all([
    classify('shared'),
    classify('file', { warning: /ENOTDIR/ }),
    classify('full', { warning: /EFBIG/, limits: 'ulimit -f 0;' }),
  ]);
  equal(filesIn(join(folder, 'full')).length, 0);
  console.log('ok   a damaged cache is made again, and one that is full or cannot be written gives one warning');
}

async function checkDeterminism(folder) {
  const run = (SINTER_DETERMINISTIC, cache) =>
    child('differentiate', { SINTER_DETERMINISTIC, SINTER_CACHE_DIR: join(folder, cache) });
  const [usual, cold] = await Promise.all([run('off', 'tuned'), run('on', 'cold')]);
  const afterTuning = await run('on', 'tuned');
  equal(new Set([...cold.result, ...afterTuning.result]).size, 1);
  console.log(
    `ok   deterministic gives 1 result in 80 runs of two processes; without it 40 runs gave ${usual.result.length}`,
  );
}

async function checkFatalError() {
  const jobs = [];
  for (const frontend of FRONTENDS) jobs.push((await openClassifier(frontend))(2));
  for (const job of jobs) await job();
  const earlier = sn.tensor(new Float32Array(4096));
  const runtime = findRuntime();
  const stray = runtime.fromHost(new Float32Array(1 << 16), [1 << 16], 'float32');
  runtime.resolve([stray])[0].buffer = { address: 4096, capacity: 1 << 18 };
  const lost = /cannot be used after a fatal error, CUDA_ERROR_ILLEGAL_ADDRESS.*Restart/;
  await rejects(runtime.readAsync(runtime.hold(neg(stray))), { code: 'DEVICE_LOST', message: lost });
  for (const job of [...jobs, ...jobs]) await rejects(job, lost);
  for (const call of [() => sn.neg(earlier).dataSync(), sn.synchronize, sn.trim]) throws(call, lost);
  earlier.dispose();
  console.log('ok   after a fatal error every frontend throws the same message, and tensors can still be disposed');
}

if (process.argv[2]) console.log(JSON.stringify(await CHILDREN[process.argv[2]]()));
else {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-faults-'));
  try {
    await checkCaches(folder);
    await checkDeterminism(folder);
    await checkFatalError();
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
