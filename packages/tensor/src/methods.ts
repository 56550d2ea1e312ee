// Every op whose first argument is a tensor is also a method of tensors.

import type { DType } from '@sinter/core';
import type { DeviceName } from '@sinter/runtime';
import { rotary, sample, tokenMask } from './language/index.js';
import * as ops from './ops/index.js';
import { to } from './parallel/devices.js';
import { dropout } from './random/dropout.js';
import { Tensor } from './tensor.js';

/** The ops that take something else first. If one is missing here, `TABLE` does not compile. */
const NOT_METHODS = [
  'arange',
  'concat',
  'dequantize',
  'einsum',
  'eye',
  'full',
  'grad',
  'hannWindow',
  'linspace',
  'ones',
  'scaledMatmul',
  'stack',
  'tensor',
  'valueAndGrad',
  'zeros',
] as const;

interface Others {
  /** Zeroes each element with the probability `rate`, and scales the others by 1 / (1 − `rate`). */
  dropout: typeof dropout;
  /** Rotary position embedding of queries or keys. */
  rotary: typeof rotary;
  /** Draws a token from each row of logits. */
  sample: typeof sample;
  /** Which tokens of a vocabulary occur in each row. */
  tokenMask: typeof tokenMask;
  /** A copy on another device, or in another dtype. Gradients flow back across it. */
  to(x: Tensor, target: DeviceName | DType): Tensor;
}

interface Table extends Omit<typeof ops, (typeof NOT_METHODS)[number]>, Others {}

/** The ops as methods, in which the tensor is the first argument. */
export type Methods = {
  readonly [Name in keyof Table]: Table[Name] extends (x: never, ...rest: infer Rest) => infer Result
    ? (...rest: Rest) => Result
    : never;
};

const excluded = new Set<string>(NOT_METHODS);
const TABLE = { ...ops, dropout, rotary, sample, tokenMask, to } satisfies Record<
  keyof Table,
  (x: Tensor, ...rest: never[]) => unknown
> &
  Record<string, unknown>;

for (const [name, op] of Object.entries(TABLE)) {
  if (excluded.has(name)) continue;
  function method(this: Tensor, ...rest: unknown[]): unknown {
    return Reflect.apply(op, undefined, [this, ...rest]);
  }
  Object.defineProperty(method, 'name', { value: name });
  Object.defineProperty(Tensor.prototype, name, { value: method, writable: true, configurable: true });
}
