import {
  type BatchMatMulAttrs,
  broadcastTo,
  type EinsumAttrs,
  einsum,
  engine,
  matMul,
  type NamedAttrMap,
  reshape,
  type Tensor,
} from '@tensorflow/tfjs-core';
import { type Gradient, type GradientTable, unbroadcast } from './rule.js';

const run = (kernel: string, inputs: Record<string, Tensor>, attrs: NamedAttrMap): Tensor =>
  engine().runKernel(kernel, inputs, attrs) as Tensor;

/** The gradients of a convolution and of its transpose. Sinter's kernels take dilations, which tfjs's ops leave out. */
function convolutions(forward: string, backpropInput: string, backpropFilter: string): GradientTable {
  const ofForward: Gradient<NamedAttrMap> = {
    inputsToSave: ['x', 'filter'],
    gradFunc: (dy, [x, filter], attrs) => ({
      x: () => run(backpropInput, { dy, filter }, { ...attrs, inputShape: x.shape }),
      filter: () => run(backpropFilter, { x, dy }, { ...attrs, filterShape: filter.shape }),
    }),
  };
  const ofTranspose: Gradient<NamedAttrMap> = {
    inputsToSave: ['dy', 'filter'],
    gradFunc: (x, [dy, filter], attrs) => ({
      dy: () => run(forward, { x, filter }, attrs),
      filter: () => run(backpropFilter, { x, dy }, { ...attrs, filterShape: filter.shape }),
    }),
  };
  return { [forward]: ofForward, [backpropInput]: ofTranspose };
}

const rowsOf = (x: Tensor): Tensor => reshape(x, [-1, x.shape[x.rank - 1]]);

const batchMatMul: Gradient<BatchMatMulAttrs> = {
  inputsToSave: ['a', 'b'],
  gradFunc: (dy, [a, b], { transposeA, transposeB }) => ({
    a: () => unbroadcast(transposeA ? matMul(b, dy, transposeB, true) : matMul(dy, b, false, !transposeB), a.shape),
    b() {
      // A matrix that the whole batch shares takes one tall matmul, in place of a matmul for each item and a sum.
      const isShared = b.rank === 2 && a.rank > 2 && !transposeA && a.size > 0 && b.size > 0;
      const [left, right] = isShared ? [rowsOf(a), rowsOf(dy)] : [a, dy];
      const product = transposeB ? matMul(right, left, true, transposeA) : matMul(left, right, !transposeA, false);
      return unbroadcast(product, b.shape);
    },
  }),
};

/** An operand's gradient is the einsum of the result's gradient and the other operands. */
const einsumGradient: Gradient<EinsumAttrs> = {
  saveAllInputs: true,
  gradFunc(dy, operands, { equation }) {
    const [left, result] = equation.replace(/\s/g, '').split('->');
    const terms = left.split(',');
    const gradientOf = (index: number): Tensor => {
      const others = [result, ...terms.toSpliced(index, 1)];
      const labels = [...terms[index]];
      const isShared = (label: string): boolean => others.some((term) => term.includes(label));
      const partial = einsum(`${others}->${labels.filter(isShared).join('')}`, dy, ...operands.toSpliced(index, 1));
      // An axis that this operand alone has was summed away, so the gradient is the same all along it.
      const { shape } = operands[index];
      const kept = shape.map((size, axis) => (isShared(labels[axis]) ? size : 1));
      return broadcastTo(reshape(partial, kept), shape);
    };
    return Object.fromEntries(operands.map((_, index) => [index, () => gradientOf(index)]));
  },
};

export const CONTRACTIONS: GradientTable = {
  ...convolutions('Conv2D', 'Conv2DBackpropInput', 'Conv2DBackpropFilter'),
  ...convolutions('Conv3D', 'Conv3DBackpropInputV2', 'Conv3DBackpropFilterV2'),
  ...convolutions('DepthwiseConv2dNative', 'DepthwiseConv2dNativeBackpropInput', 'DepthwiseConv2dNativeBackpropFilter'),
  BatchMatMul: batchMatMul,
  Einsum: einsumGradient,
};
