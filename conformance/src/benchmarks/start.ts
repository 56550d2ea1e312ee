// The time from the start of a process to its first result.

import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import * as sn from '@sinter/tensor';
import type { Choices, Measurement } from '../cases/case.js';
import { timingOf } from '../timing.js';
import { type Benchmark, type BenchmarkRow, parityOf } from './benchmark.js';
import { fingerprintOf } from './fingerprint.js';
import { type ModelWork, networkOf, seed } from './models.js';

const CHILD = fileURLToPath(new URL('./start-child.js', import.meta.url));

/** The driver keeps a cache of its own, which starts empty too. */
async function firstResult(work: ModelWork, folder: string, onGpu: boolean) {
  const caches = { SINTER_CACHE_DIR: join(folder, 'sinter'), CUDA_CACHE_PATH: join(folder, 'driver') };
  const env = { ...process.env, ...caches, SINTER_DEVICE: onGpu ? sn.configure().device : 'cpu' };
  const start = performance.now();
  const child = spawn(process.execPath, [CHILD, JSON.stringify(work), join(folder, 'weights')], { env });
  let complaints = '';
  child.stderr.on('data', (words) => {
    complaints += words;
  });
  const closed = new Promise((resolve) => child.on('close', resolve));
  const { value, done } = await createInterface(child.stdout)[Symbol.asyncIterator]().next();
  const milliseconds = performance.now() - start;
  await closed;
  if (done) throw new Error(`the process gave no result: ${complaints.trim()}`);
  return { milliseconds, logits: (value as string).slice(1, -1).split(',').map(Number) };
}

export function startBenchmark(row: Omit<BenchmarkRow, 'open'>, work: ModelWork, warm: boolean): Benchmark {
  let folder: string | undefined;
  async function load({ onGpu }: Choices): Promise<void> {
    if (folder) return;
    folder = mkdtempSync(join(tmpdir(), 'sinter-start-'));
    process.once('exit', remove);
    const network = sn.scope(() => seed(networkOf(work, 'float32')));
    await sn.saveSafetensors(join(folder, 'weights'), network.state()).finally(() => network.dispose());
    if (warm) await firstResult(work, folder, onGpu);
  }
  function remove(): void {
    if (folder) rmSync(folder, { recursive: true, force: true });
    folder = undefined;
  }
  async function measure(choices: Choices): Promise<Measurement> {
    try {
      await load(choices);
      const { milliseconds, logits } = await firstResult(work, folder as string, choices.onGpu);
      const notes = ['A start case times one new process, which reads its weights from a safetensors file.'];
      return { ...parityOf({ result: fingerprintOf([logits]) }, row), time: timingOf([milliseconds]), notes };
    } finally {
      remove();
    }
  }
  return { ...row, prepare: async () => {}, load, tune: async () => {}, measure };
}
