import {
  add,
  broadcastTo,
  cast,
  type DType,
  exp,
  full,
  iota,
  max,
  minimum,
  mul,
  narrow,
  random,
  scan,
  searchSorted,
  sub,
  type Value,
} from '@sinter/core';
import {
  type FillAttrs,
  type LinSpaceAttrs,
  type MultinomialAttrs,
  type RangeAttrs,
  util,
} from '@tensorflow/tfjs-core';
import type { KernelContext, KernelTable } from '../kernel.js';
import { asFloat } from './dtypes.js';

const progression = (start: number, step: number, length: number, dtype: DType, context: KernelContext): Value =>
  add(mul(cast(iota(length), dtype), context.scalar(step, dtype)), context.scalar(start, dtype));

export const SOURCES: KernelTable = {
  Fill: (_, { shape, value, dtype }: FillAttrs, context) =>
    broadcastTo(context.scalar(Number(value), (dtype ?? util.inferDtype(value)) as DType), shape),
  ZerosLike: ({ x }) => full(x.shape, 0, x.dtype),
  OnesLike: ({ x }) => full(x.shape, 1, x.dtype),
  Range: (_, { start, stop, step, dtype }: RangeAttrs, context) => {
    // The default step counts down too.
    const stride = stop < start && step === 1 ? -1 : step;
    const isEmpty = start === stop || Math.sign(stop - start) !== Math.sign(stride);
    return progression(start, stride, isEmpty ? 0 : Math.abs(Math.ceil((stop - start) / step)), dtype, context);
  },
  LinSpace: (_, { start, stop, num }: LinSpaceAttrs, context) =>
    progression(start, num > 1 ? (stop - start) / (num - 1) : 0, num, 'float32', context),
  Multinomial: (inputs, { numSamples, seed, normalized }: MultinomialAttrs, context) => {
    const logits = asFloat(inputs.logits);
    const [batch, outcomes] = logits.shape;
    const totals = scan('sum', normalized ? logits : exp(sub(logits, max(logits, [1], true))), 1);
    const key = context.data(new Uint32Array(Float64Array.of(seed).buffer), [2], 'uint32');
    const draws = mul(random(key, [batch, numSamples]), narrow(totals, 1, outcomes - 1, 1));
    return minimum(searchSorted(totals, draws, 'right'), outcomes - 1);
  },
};
