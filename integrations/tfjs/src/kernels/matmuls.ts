import { cast, einsum, invalid, matmul, show, type Value } from '@sinter/core';
import { type BatchMatMulAttrs, backend_util, type EinsumAttrs, type Tensor } from '@tensorflow/tfjs-core';
import type { KernelTable } from '../kernel.js';
import { biasAndActivate, type FusedAttrs } from './activations.js';
import { asFloat, asNumber, widerOf } from './dtypes.js';

function product(a: Value, b: Value, { transposeA, transposeB }: BatchMatMulAttrs): Value {
  if (a.rank < 2 || b.rank < 2) invalid('matMul', `it takes matrices, not ${show(a.shape)} and ${show(b.shape)}`);
  const dtype = widerOf(a.dtype, b.dtype);
  return cast(matmul(asNumber(cast(a, dtype)), asNumber(cast(b, dtype)), { transposeA, transposeB }), dtype);
}

export const MATMULS: KernelTable = {
  BatchMatMul: ({ a, b }, attrs: BatchMatMulAttrs) => product(a, b, attrs),
  _FusedMatMul: ({ a, b, bias, preluActivationWeights }, attrs: BatchMatMulAttrs & FusedAttrs) =>
    biasAndActivate(asFloat(product(a, b, attrs)), bias, preluActivationWeights, attrs),
  Einsum: (inputs, { equation }: EinsumAttrs, { tensors }) => {
    const operands = Object.values(inputs);
    // These give tfjs's own messages for the equations that it refuses.
    const { allDims, idDims } = backend_util.decodeEinsumEquation(equation, operands.length);
    backend_util.checkEinsumDimSizes(allDims.length, idDims, Object.values(tensors) as Tensor[]);
    const dtype = operands.map((operand) => operand.dtype).reduce(widerOf);
    const numbers = operands.map((operand) => asNumber(cast(operand, dtype)));
    return einsum(equation, numbers);
  },
};
