// Quantised tensors, and the operators that compute on them.

import {
  add,
  axesUpTo,
  axisOf,
  cast,
  concat,
  dequantize,
  dim,
  div,
  equal,
  equalDims,
  fromFloat8,
  gather,
  invalid,
  iota,
  leakyRelu,
  max,
  maximum,
  mean,
  min,
  minimum,
  mul,
  neg,
  numberIn,
  quantize,
  reshape,
  roundToSteps,
  show,
  sigmoid,
  sub,
  toFloat8,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';
import { dequantizePacked, staysPacked } from './packed-weights.js';

/** Whether a scale or a zero point is one number for the whole tensor. */
export const isSingle = ({ numel }: Value): boolean => dim.hint(numel) === 1 && dim.equal(numel, 1);

/** A scale or a zero point that must be one number, as a scalar. */
export function single(x: Value): Value {
  if (!dim.equal(x.numel, 1)) invalid('quantize', `a scale or zero point ${show(x.dims)} must be one number`);
  return reshape(x, []);
}

/**
 * Shapes the input `index`, given for the whole tensor, along an axis or for each block, to broadcast against the
 * first.
 */
function spread(node: LoweredNode, index: number): Value | undefined {
  const [x, given] = [node.inputs[0], node.optional(index)];
  if (!given) return undefined;
  if (isSingle(given)) return single(given);
  const axis = axisOf('quantize', node.number('axis', 1), x.rank);
  const [length, block] = [x.dims[axis], node.number('block_size', 0)];
  const wanted = block > 0 ? x.dims.with(axis, dim.ceilDiv(length, block)) : [length];
  if (!equalDims(given.dims, wanted)) {
    invalid('quantize', `a scale or zero point must be one number or ${show(wanted)}, not ${show(given.dims)}`);
  }
  if (block > 0) return gather(given, div(iota(length), block), axis);
  return reshape(given, [length, ...x.dims.slice(axis + 1).fill(1)]);
}

/** The uint8 data, scale and zero point that cover `x` and 0. */
export function quantizeDynamically(x: Value): Value[] {
  const [low, high] = [minimum(min(x), 0), maximum(max(x), 0)];
  const scale = where(equal(low, high), 1, div(sub(high, low), 255));
  const zero = roundToSteps(div(neg(low), scale), undefined, 'uint8');
  return [quantize(x, scale, zero, 'uint8'), scale, zero];
}

const QUANTIZE: Rule = {
  takesFloat8: true,
  except: 'with a `precision` other than float32, or to 8-bit floats that do not saturate or that leave the device',
  refuse(node) {
    if (![0, 1].includes(node.number('precision', 0))) return 'it divides in a precision other than float32';
    return !node.flag('saturate', true) && node.givesFloat8 && 'it does not saturate';
  },
  lower(node) {
    const [[x], scale, zero, format] = [node.inputs, spread(node, 1) as Value, spread(node, 2), node.float8('outputs')];
    if (!format) return quantize(x, scale, zero, node.outputDtype);
    const steps = div(cast(x, 'float32'), cast(scale, 'float32'));
    return toFloat8(zero && numberIn(zero) !== 0 ? add(steps, fromFloat8(zero, format)) : steps, format);
  },
};

const DEQUANTIZE: Rule = {
  nibbleInputs: [0, 2],
  takesFloat8: true,
  lower(node) {
    const format = node.float8('inputs');
    if (!format && staysPacked(node)) return dequantizePacked(node);
    const [[data], scale, zero] = [node.inputs, spread(node, 1) as Value, spread(node, 2)];
    if (!format) return cast(dequantize({ data, zero }, scale), node.outputDtype);
    const numbers = fromFloat8(data, format);
    const steps = zero && numberIn(zero) !== 0 ? sub(numbers, fromFloat8(zero, format)) : numbers;
    return cast(mul(steps, cast(scale, 'float32')), node.outputDtype);
  },
};

/** The floats that the inputs from `index` on stand for: data, scale and zero point. */
function floatsAt(node: LoweredNode, index: number): Value {
  const zero = node.optional(index + 2);
  return dequantize({ data: node.inputs[index], zero: zero && single(zero) }, single(node.inputs[index + 1]));
}

/** `y`, quantised by the scale at `index` and the zero point after it. */
function quantizedBy(node: LoweredNode, index: number, y: Value): Value {
  const zero = node.optional(index + 1);
  return quantize(y, single(node.inputs[index]), zero && single(zero), node.outputDtype);
}

const unary = (apply: (x: Value, node: LoweredNode) => Value): Rule => ({
  lower: (node) => quantizedBy(node, 3, apply(floatsAt(node, 0), node)),
});

const binary = (apply: (a: Value, b: Value) => Value): Rule => ({
  lower: (node) => quantizedBy(node, 6, apply(floatsAt(node, 0), floatsAt(node, 3))),
});

export const QUANTIZATION: Rules = {
  QuantizeLinear: QUANTIZE,
  DequantizeLinear: DEQUANTIZE,
  DynamicQuantizeLinear: { lower: ({ inputs: [x] }) => quantizeDynamically(x) },
  'com.microsoft.QuantizeLinear': QUANTIZE,
  'com.microsoft.DequantizeLinear': DEQUANTIZE,
  'com.microsoft.QLinearAdd': binary(add),
  'com.microsoft.QLinearMul': binary(mul),
  'com.microsoft.QLinearSigmoid': unary(sigmoid),
  'com.microsoft.QLinearLeakyRelu': unary((x, node) => leakyRelu(x, node.number('alpha', 0.01))),
  'com.microsoft.QLinearGlobalAveragePool': unary((x, node) => {
    const axes = axesUpTo(x.rank);
    return mean(x, node.flag('channels_last') ? axes.slice(1, -1) : axes.slice(2), true);
  }),
  'com.microsoft.QLinearConcat': {
    lower(node) {
      const parts = node.inputs.flatMap((_, index) => (index % 3 === 2 ? floatsAt(node, index) : []));
      return quantizedBy(node, 0, concat(parts, node.number('axis', 0)));
    },
  },
};
