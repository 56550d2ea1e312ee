import * as core from '@sinter/core';
import { invalid, show } from '@sinter/core';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';

/** NumPy's matrix product: leading axes broadcast, and a vector is a row on the left and a column on the right. */
export const matmul = (a: Tensor, b: Tensor): Tensor =>
  record('matmul', [a, b], (from) => core.matmul(from.tensor(a), from.tensor(b)));

/** x · weightᵀ + bias. As in PyTorch, `weight` is [outputs, inputs] and `bias` is [outputs]. */
export const linear = (x: Tensor, weight: Tensor, bias?: Tensor): Tensor =>
  record('linear', [x, weight, bias], (from) => {
    const [input, matrix, shift] = [from.tensor(x), from.tensor(weight), bias && from.tensor(bias)];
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
