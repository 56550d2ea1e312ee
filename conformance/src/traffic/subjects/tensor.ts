// What the tensor API's subjects share.

import * as sn from '@sinter/tensor';
import { type Outputs, type Service, usageOf } from '../subject.js';

export async function readAndDispose(tensors: readonly sn.Tensor[]): Promise<Outputs> {
  const outputs = await Promise.all(tensors.map((tensor) => tensor.data() as Promise<Float32Array>));
  sn.dispose(tensors);
  return outputs;
}

export function usageFromNow(): Service['usage'] {
  sn.synchronize();
  const before = sn.stats();
  return () => usageOf(sn.stats(), before);
}

/** Runs `work` as a program of its own for these very shapes, which `warmup` makes. No engine is timed for it. */
export async function exactly(work: (...inputs: sn.Tensor[]) => sn.Tensor[], inputs: sn.Tensor[]): Promise<Outputs> {
  const { algorithm } = sn.configure();
  sn.configure({ algorithm: 'heuristic' });
  const compiled = sn.compile(work);
  try {
    await compiled.warmup(...inputs);
    return await readAndDispose(compiled(...inputs));
  } finally {
    compiled.dispose();
    sn.dispose(inputs);
    sn.configure({ algorithm });
  }
}
