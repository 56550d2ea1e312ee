import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { dataOf, input } from '../../../cpu/src/testing/cases.js';

/** One contraction as a step, with its data and the reference's result. `shape` and `filter` are the forward ones. */
export function convolutionStep(name, kind, shape, filter, options = {}) {
  const { dtype = 'float16', result = dtype, math = dtype === 'float32' ? 'tf32' : 'exact', tail = '' } = options;
  const [x, w] = [shape, filter].map((sizes) => s.parameter(input(sizes, dtype)));
  const y = s.parameter(s.conv(x, w, options));
  const bare = {
    conv: () => s.conv(x, w, options),
    convData: () => s.convData(y, w, shape, options),
    convFilter: () => s.convFilter(x, y, filter, options),
  }[kind]();
  const [bias, residual] = [/bias/.test(tail), /residual/.test(tail)];
  const epilogue = { bias, residual, clamp: /relu6?/.exec(tail)?.[0] ?? 'none' };
  const terms = [...(bias ? [bare.shape.slice(-1)] : []), ...(residual ? [bare.shape] : [])];
  const parameters = [...bare.inputs, ...terms.map((sizes) => s.parameter(input(sizes, result)))];
  const contraction = new s.Value({ ...bare.op, math, ...(tail && { epilogue }) }, parameters, bare.shape, result);
  const body = { parameters, outputs: [contraction] };
  const data = dataOf({ inputs: parameters.map((value) => input(value.shape, value.dtype, { from: -2, to: 2 })) });
  return { name, label: name, body, data, expected: evaluate(body, data) };
}

/** TF32 keeps ten bits of each operand. In 16 bits, an unfused epilogue rounds twice. */
export function toleranceOf({ body: { outputs } }) {
  const [{ op, inputs }] = outputs;
  return { tf32: 2e-3, float16: 2e-3, bfloat16: 1.6e-2 }[op.math === 'tf32' ? 'tf32' : inputs[0].dtype];
}

const pads = (...counts) => counts.map((count) => (Array.isArray(count) ? count : [count, count]));

const depthwise = (name, kind, shape, window, options) =>
  convolutionStep(`depthwise ${name}`, kind, shape, [shape.at(-1), ...window, 1], {
    groups: shape.at(-1),
    math: 'exact',
    ...options,
  });

export const DEPTHWISE_STEPS = [
  depthwise('3×3', 'conv', [2, 9, 11, 48], [3, 3], { pads: pads(1, 1), tail: 'bias relu6' }),
  depthwise('3×3, strided', 'conv', [3, 16, 16, 24], [3, 3], {
    dtype: 'bfloat16',
    strides: [2, 2],
    pads: pads([0, 1], [0, 1]),
    tail: 'bias residual relu',
  }),
  depthwise('uneven in every way', 'conv', [1, 13, 12, 6], [2, 3], {
    dtype: 'float32',
    strides: [3, 1],
    dilations: [1, 2],
    pads: pads([0, 2], [3, 1]),
  }),
  depthwise('7×7', 'conv', [1, 7, 7, 8], [7, 7], { pads: pads(3, 3), tail: 'bias' }),
  depthwise('5×4, strided', 'conv', [2, 17, 19, 6], [5, 4], {
    dtype: 'float32',
    strides: [2, 3],
    pads: pads(2, [0, 3]),
  }),
  depthwise('1D, odd channels', 'conv', [2, 21, 11], [4], { dtype: 'float32', pads: pads([3, 0]), tail: 'residual' }),
  depthwise('3D', 'conv', [1, 3, 5, 6, 4], [2, 3, 2], { strides: [1, 1, 2], pads: pads(1, 1, 0) }),
  depthwise('gradient', 'convData', [2, 7, 6, 8], [3, 3], { pads: pads(1, 1) }),
  depthwise('gradient, strided and dilated', 'convData', [1, 12, 14, 4], [3, 2], {
    dtype: 'float32',
    strides: [2, 3],
    dilations: [1, 2],
    pads: pads(1, [0, 1]),
  }),
];

const tiled = (name, ...rest) => convolutionStep(`tiled ${name}`, ...rest);

export const TILED_STEPS = [
  tiled('stem', 'conv', [2, 19, 18, 4], [32, 7, 7, 4], { strides: [2, 2], pads: pads(3, 3), tail: 'bias relu' }),
  tiled('3D stem', 'conv', [1, 5, 6, 7, 4], [16, 3, 3, 3, 4], { dtype: 'float32', pads: pads(1, 1, 1) }),
  tiled('1×1', 'conv', [3, 10, 10, 24], [144, 1, 1, 24], { dtype: 'bfloat16', tail: 'bias residual relu6' }),
  tiled('three filters', 'conv', [1, 4, 5, 6, 32], [3, 1, 1, 1, 32], { tail: 'bias' }),
  tiled('groups, uneven in every way', 'conv', [2, 11, 12, 6], [30, 2, 3, 2], {
    dtype: 'float32',
    groups: 3,
    strides: [3, 1],
    dilations: [1, 2],
    pads: pads([0, 2], [3, 1]),
    tail: 'bias',
  }),
  tiled('1D and deep', 'conv', [2, 9, 136], [20, 3, 136], { pads: pads(1) }),
  tiled('gradient', 'convData', [2, 7, 6, 5], [8, 3, 2, 5], { dilations: [2, 1], pads: pads([1, 0], [2, 1]) }),
  tiled('upsampling', 'convData', [2, 4, 6, 6, 8], [16, 2, 2, 2, 8], { strides: [2, 2, 2], tail: 'bias' }),
  tiled('upsampling, odd channels', 'convData', [1, 9, 4, 3], [4, 3, 2, 3], { dtype: 'float32', strides: [3, 2] }),
];

/** Convolutions that go through im2col, or have a result that is wider than their operands. */
export const STAGED_STEPS = [
  ...['conv', 'convData', 'convFilter'].map((kind) =>
    convolutionStep(`${kind} in float32`, kind, [2, 8, 8, 4], [8, 3, 2, 4], {
      dtype: 'float32',
      math: 'exact',
      strides: [2, 1],
      pads: pads(1, 1),
      tail: kind === 'convFilter' ? '' : 'bias relu6',
    }),
  ),
  convolutionStep('windows that overlap', 'convData', [2, 8, 8, 8], [16, 3, 3, 8], { pads: pads(1, 1) }),
  convolutionStep('an image in separate windows', 'conv', [2, 8, 8, 4], [16, 4, 4, 4], {
    strides: [4, 4],
    tail: 'bias',
  }),
  convolutionStep('a wide 1×1 gradient', 'convFilter', [4, 8, 8, 16], [8, 1, 1, 16], { result: 'float32' }),
  convolutionStep('a wide 3×3 gradient', 'convFilter', [4, 8, 8, 16], [8, 3, 3, 16], {
    dtype: 'bfloat16',
    result: 'float32',
    pads: pads(1, 1),
  }),
];
