import { cast, matmul, type Value } from '@sinter/core';
import type { BatchMatMulAttrs } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';
import { biasAndActivate, type FusedAttrs } from './activations.js';
import { asFloat, asNumber, widerOf } from './dtypes.js';

function product(a: Value, b: Value, { transposeA, transposeB }: BatchMatMulAttrs): Value {
  const dtype = widerOf(a.dtype, b.dtype);
  return cast(matmul(asNumber(cast(a, dtype)), asNumber(cast(b, dtype)), { transposeA, transposeB }), dtype);
}

export const PRODUCTS: KernelTable = {
  BatchMatMul: ({ a, b }, attrs: BatchMatMulAttrs) => product(a, b, attrs),
  _FusedMatMul: ({ a, b, bias, preluActivationWeights }, attrs: BatchMatMulAttrs & FusedAttrs) =>
    biasAndActivate(asFloat(product(a, b, attrs)), bias, preluActivationWeights, attrs),
};
