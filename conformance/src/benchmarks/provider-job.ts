// A benchmark's model as PyTorch exports it, through ONNX Runtime.

import { axesUpTo, type DType, decode, encode, type HostArray } from '@sinter/core';
import { fromShared, profile, register, share, warmup } from '@sinter/onnxruntime';
import * as sn from '@sinter/tensor';
import * as ort from 'onnxruntime-node';
import type { Job } from './benchmark.js';
import { type Fingerprints, fingerprintOf } from './fingerprint.js';
import { DTYPES, inputOf, type ModelWork } from './models.js';
import { resultOf, SEEDS } from './tensor-jobs.js';

function sessionOf(model: string, keepOnDevice?: RegExp): Promise<ort.InferenceSession> {
  register(ort);
  const provider = { name: 'sinter', strict: true, keepOnDevice };
  return ort.InferenceSession.create(model, { executionProviders: [provider] });
}

const IN_FLIGHT = 4;
const RUNS_EACH = 8;

/** From host to host. A time is the mean of 32 runs, which four callers make, each awaiting one before its next. */
export async function overlappedJob(work: ModelWork, model: string): Promise<Job> {
  const session = await sessionOf(model);
  const feeds = SEEDS.map((seed) =>
    sn.scope(() => {
      const x = inputOf(work, DTYPES[work.precision], seed);
      return { x: new ort.Tensor(x.dtype as 'float32', encode(x.dataSync(), x.dtype) as Float32Array, x.shape) };
    }),
  );
  /** Each caller's last result. Neighbouring callers, and a caller's neighbouring runs, have different inputs. */
  const runAll = (): Promise<ort.Tensor[]> =>
    Promise.all(
      axesUpTo(IN_FLIGHT).map(async (caller) => {
        for (let run = RUNS_EACH - 1; run > 0; run--) await session.run(feeds[(caller + run) % 2]);
        return (await session.run(feeds[caller % 2])).y;
      }),
    );
  async function resultFor(caller: number): Promise<Fingerprints> {
    const { data, type } = (await runAll())[caller];
    return { result: fingerprintOf([decode(data as HostArray, type as DType) as Float32Array]) };
  }
  return {
    warmup: () => warmup(session, feeds[0]),
    async run() {
      const start = performance.now();
      await runAll();
      return (performance.now() - start) / (IN_FLIGHT * RUNS_EACH);
    },
    results: () => resultFor(2),
    decoy: () => resultFor(1),
    profile: async () => (await profile(session, feeds[0])).steps,
    dispose: () => session.release(),
  };
}

export async function providerJob(work: ModelWork, model: string): Promise<Job> {
  const session = await sessionOf(model, /^y$/);
  const feeds = SEEDS.map((seed) => {
    const x = inputOf(work, DTYPES[work.precision], seed);
    const shared = fromShared(ort, sn.share(x));
    x.dispose();
    return { x: shared };
  });
  async function resultFor(turn: number) {
    const { y } = await session.run(feeds[turn]);
    const result = sn.scope(() => resultOf(sn.fromShared(share(y))));
    y.dispose();
    return result;
  }
  return {
    warmup: () => warmup(session, feeds[0]),
    async run(turn) {
      sn.synchronize();
      const start = performance.now();
      (await session.run(feeds[turn % feeds.length])).y.dispose();
      sn.synchronize();
      return performance.now() - start;
    },
    results: () => resultFor(0),
    decoy: () => resultFor(1),
    profile: async () => (await profile(session, feeds[0])).steps,
    async dispose() {
      for (const { x } of feeds) x.dispose();
      await session.release();
    },
  };
}
