// Measures what the self-check adds to a first result, and to the event loop's longest stall, on a GPU. Each figure is
// the least of two new processes, with the caches empty ("first") and then filled ("later").
//
//   node packages/cuda/src/testing/time-self-check.mjs

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import * as s from '@sinter/core';
import { openCudaDevice } from '@sinter/cuda';

const WORKS = {
  elementwise: [(x) => s.exp(x), [1000]],
  convolution: [(x, w) => s.relu(s.conv(x, w)), [8, 56, 56, 64], [64, 3, 3, 64]],
  transformer: [(x, w) => s.matmul(s.attention(x, x, x), w), [4, 8, 128, 64], [64, 64]],
};

async function firstResult(name, cacheDir, selfCheck) {
  const [work, ...shapes] = WORKS[name];
  const [start, delay] = [performance.now(), monitorEventLoopDelay({ resolution: 1 })];
  delay.enable();
  const awaited = (coroutine) => new s.Background(coroutine).result();
  const libraryPath = process.env.SINTER_LIBRARY_PATH ?? '';
  const device = await awaited(openCudaDevice({ index: 0, cacheDir, libraryPath, selfCheck }));
  const parameters = shapes.map((shape) => s.parameter({ shape, dtype: 'float16' }));
  const outputs = [work(...parameters)];
  const { main } = await awaited(s.compileGraph({ parameters, outputs }, 'tf32', device.target));
  const executable = await awaited(device.load(main.program));
  const buffersFor = (values) => values.map((value) => device.allocate(s.byteLengthOf(value)));
  executable.run(buffersFor(main.inputs.map((index) => parameters[index])), buffersFor(outputs));
  await device.finished();
  return [performance.now() - start, delay.max / 1e6];
}

function startTwice(name, selfCheck) {
  const cacheDir = mkdtempSync(join(tmpdir(), 'sinter-'));
  // The driver would keep NVRTC's results from one process to the next.
  const env = { ...process.env, CUDA_CACHE_DISABLE: '1' };
  const start = () => JSON.parse(execFileSync(process.execPath, [process.argv[1], name, cacheDir, selfCheck], { env }));
  try {
    return [...start(), ...start()];
  } finally {
    rmSync(cacheDir, { recursive: true });
  }
}

const [name, cacheDir, selfCheck] = process.argv.slice(2);
if (name) console.log(JSON.stringify(await firstResult(name, cacheDir, selfCheck === 'true')));
else {
  const rows = Object.keys(WORKS).flatMap((work) =>
    [false, true].map((checks) => {
      const runs = [0, 1].map(() => startTwice(work, checks));
      const [first, firstStall, later, laterStall] = runs[0].map((_, i) =>
        Math.round(Math.min(...runs.map((run) => run[i]))),
      );
      return { work, selfCheck: checks, first, firstStall, later, laterStall };
    }),
  );
  console.table(rows);
}
