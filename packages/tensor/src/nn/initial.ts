// Parameters as PyTorch starts them.

import { type DType, invalid, isFloat, type Shape } from '@sinter/core';
import { checkDtype } from '../arguments.js';
import { uniform } from '../random/distributions.js';
import { innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import { type Variable, variable } from '../variable.js';

/** What every layer with parameters takes. */
export interface LayerOptions {
  /** The parameters' dtype, `float32` by default. */
  readonly dtype?: DType;
}

export function dtypeIn(op: string, { dtype = 'float32' }: LayerOptions): DType {
  return isFloat(checkDtype(op, dtype)) ? dtype : invalid(op, `the dtype must be a float, not ${dtype}`);
}

/** It is computed at its first use, so not at all if a loaded tensor replaces it first. */
export function parameter(initial: () => Tensor): Variable {
  return innerScope(() => {
    const start = initial();
    const made = variable(start);
    start.dispose();
    made.own.runtime.defer(made.own.value);
    return made;
  });
}

/** Uniform within ±1 / √`fanIn`. */
export function scaledByFanIn(shape: Shape, fanIn: number, dtype: DType): Variable {
  const high = 1 / Math.sqrt(fanIn);
  return parameter(() => uniform(shape, { low: -high, high, dtype }));
}
