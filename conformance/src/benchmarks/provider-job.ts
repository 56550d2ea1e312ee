// A benchmark's model as PyTorch exports it, through ONNX Runtime with its input and output on the GPU.

import { fromShared, profile, register, share, warmup } from '@sinter/onnxruntime';
import * as sn from '@sinter/tensor';
import * as ort from 'onnxruntime-node';
import type { Job } from './benchmark.js';
import { DTYPES, inputOf, type ModelWork } from './models.js';
import { resultOf, SEEDS } from './tensor-jobs.js';

export async function providerJob(work: ModelWork, model: string): Promise<Job> {
  register(ort);
  const provider = { name: 'sinter', strict: true, keepOnDevice: /^y$/ };
  const session = await ort.InferenceSession.create(model, { executionProviders: [provider] });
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
