import { add, broadcastTo, determinant, invalid, isFloat, matmul, mul, numpyEinsum, type Value } from '@sinter/core';
import type { Rules } from './node.js';

const scaled = (x: Value, factor: number): Value => (factor === 1 ? x : mul(x, factor));

export const MATMULS: Rules = {
  MatMul: { lower: ({ inputs: [a, b] }) => matmul(a, b) },
  Einsum: { lower: (node) => numpyEinsum(node.text('equation', ''), node.inputs) },
  Det: { pins: 'the size of the matrices', lower: ({ inputs: [x] }) => determinant(x) },
  Gemm: {
    since: 7,
    except: 'on integers',
    refuse: (node) => !isFloat(node.dtype) && 'it multiplies integers',
    lower(node) {
      const [a, b] = node.inputs;
      if (a.rank !== 2 || b.rank !== 2) invalid('gemm', 'A and B must be matrices');
      const product = matmul(a, b, { transposeA: node.flag('transA'), transposeB: node.flag('transB') });
      const y = scaled(product, node.number('alpha', 1));
      const [c, beta] = [node.optional(2), node.number('beta', 1)];
      if (!c || beta === 0) return y;
      broadcastTo(c, y.dims); // Throws if C would enlarge the result.
      return add(y, scaled(c, beta));
    },
  },
};
