import { ALL_DTYPES, type DType } from '@sinter/core';
import { type DeviceName, type Runtime, transfer } from '@sinter/runtime';
import { attachGradient } from '../tapes.js';
import { alias, handleOf, Tensor } from '../tensor.js';

/** A new tensor on `target`, through which gradients flow back. */
export function moved(x: Tensor, target: Runtime): Tensor {
  const { runtime, value } = handleOf('to', x);
  if (runtime === target) return alias('to', x);
  const y = new Tensor(target, transfer(runtime, value, target));
  return attachGradient(y, [x], (dy) => [moved(dy, runtime)]);
}

export const isDtype = (target: DeviceName | DType): target is DType => ALL_DTYPES.includes(target as DType);
