import * as core from '@sinter/core';
import { checkOptions, invalid, kindOf, show, type Value } from '@sinter/core';
import { checkFlag, ifGiven } from '../arguments.js';
import { type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';

/** The options of `matmul`. */
export interface MatmulOptions {
  /** Swaps the last two axes of `a` first. */
  readonly transposeA?: boolean;
  /** Swaps the last two axes of `b` first. */
  readonly transposeB?: boolean;
}

/** Bytes are multiplied into int32, which INT8 Tensor Cores do. */
function factors(op: string, from: Recording, given: readonly Tensor[]): Value[] {
  const values = given.map((tensor) => from.factor(tensor));
  const odd = values.find(({ dtype }) => dtype !== values[0].dtype);
  if (odd) invalid(op, `the operands must have one dtype, not ${values[0].dtype} and ${odd.dtype}`);
  return values.map((x) => (core.isInteger(x.dtype) && core.bytesPer(x.dtype) < 4 ? core.cast(x, 'int32') : x));
}

/**
 * NumPy's matmul: leading axes broadcast, and a vector is a row on the left and a column on the right. int8 and
 * other narrow integers give int32. A bias, a residual and a ReLU that follow it become part of it.
 */
export function matmul(a: Tensor, b: Tensor, options: MatmulOptions = {}): Tensor {
  checkOptions('matmul', options, ['transposeA', 'transposeB']);
  const transposeA = checkFlag('matmul', 'transposeA', options.transposeA);
  const transposeB = checkFlag('matmul', 'transposeB', options.transposeB);
  return record('matmul', [a, b], (from) => {
    const [left, right] = factors('matmul', from, [a, b]);
    return core.matmul(left, right, { transposeA, transposeB });
  });
}

/**
 * An Einstein sum in NumPy's notation. Operands are contracted from left to right.
 *
 * @example
 * sn.einsum('bhqd,bhkd->bhqk', queries, keys);
 */
export const einsum = (equation: string, ...operands: Tensor[]): Tensor =>
  record('einsum', operands, (from) => {
    if (typeof equation !== 'string') invalid('einsum', `it takes the equation first, not ${kindOf(equation)}`);
    return core.numpyEinsum(equation, factors('einsum', from, operands));
  });

/** x · weightᵀ + bias. As in PyTorch, `weight` is [outputs, inputs] and `bias` is [outputs]. */
export const linear = (x: Tensor, weight: Tensor, bias?: Tensor): Tensor =>
  record('linear', [x, weight, bias], (from) => {
    const [input, matrix] = factors('linear', from, [x, weight]);
    const shift = ifGiven(bias, (given) => from.factor(given));
    if (matrix.rank !== 2 || matrix.shape[1] !== input.shape.at(-1)) {
      invalid('linear', `the weight must be [outputs, inputs] (input ${show(x.shape)}, weight ${show(weight.shape)})`);
    }
    if (shift && !core.sameShape(shift.shape, [matrix.shape[0]])) {
      invalid(
        'linear',
        `the weight ${show(weight.shape)} needs a bias of [${matrix.shape[0]}], not ${show(shift.shape)}`,
      );
    }
    const product = core.matmul(input, matrix, { transposeB: true });
    return shift ? core.add(product, shift) : product;
  });
