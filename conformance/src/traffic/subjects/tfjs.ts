// What the tfjs subjects share.

import * as tf from '@tensorflow/tfjs';
import type { SinterTfjs } from '../../frontends/tfjs-backends.js';
import type { Random } from '../../models/random.js';
import { type Outputs, type Service, usageOf } from '../subject.js';

/** Uniform within `spread` of zero, on the current backend. */
export const seededTensor = <R extends tf.Rank>(random: Random, shape: number[], spread: number): tf.Tensor<R> =>
  tf.tensor<tf.Rank>(random.array(tf.util.sizeFromShape(shape), -spread, spread), shape) as tf.Tensor<R>;

export async function readAndDispose(tensors: tf.Tensor[]): Promise<Outputs> {
  const outputs = await Promise.all(tensors.map((tensor) => tensor.data<'float32'>()));
  tf.dispose(tensors);
  return outputs;
}

export function usageFromNow(sinter: SinterTfjs): Service['usage'] {
  sinter.synchronize();
  const before = sinter.stats();
  return () => {
    const now = sinter.stats();
    return now && usageOf(now, before);
  };
}
