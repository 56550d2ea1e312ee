import {
  axesUpTo,
  decomposeContraction,
  decomposeFused,
  dim,
  encode,
  type Graph,
  type HostArray,
  isByteContraction,
  isFloat,
  SinterError,
  traverse,
  type Value,
} from '@sinter/core';
import { argsort, cast, elementwise, reduce, scan, scatter } from './arithmetic.js';
import { contraction } from './contractions.js';
import { dequantize } from './dequantize.js';
import { stateScan } from './linear-attention.js';
import { concat, filled, gather, pad, slice, transpose, view } from './movement.js';
import { uniform } from './random.js';
import { broadcastLayout } from './strided.js';
import { fold, unfold } from './windows.js';

/** One primitive, on its inputs' elements. */
export function compute(value: Value, data: readonly HostArray[]): HostArray {
  const { op } = value;
  const [x] = data;
  switch (op.kind) {
    case 'parameter':
    case 'call':
    case 'pick':
      throw new SinterError(
        'INVALID_ARGUMENT',
        `evaluate: a ${op.kind} has no data; give every parameter, and inline calls`,
      );
    case 'kernel':
      throw new SinterError('UNSUPPORTED', `the kernel ${op.name} is CUDA source, which only a GPU can run`);
    case 'literal':
      return filled(value, op.value);
    case 'size':
      return filled(value, dim.pin(op.value));
    case 'iota':
      return encode(axesUpTo(value.size), value.dtype);
    case 'random':
      return uniform(x as Uint32Array, value.size);
    case 'elementwise':
      return elementwise(op.name, value, data);
    case 'cast':
      return cast(x, value.inputs[0].dtype, value.dtype);
    case 'reshape':
      return x;
    case 'check':
      if (!data[1][0]) throw new SinterError(op.code ?? 'INDEX_OUT_OF_RANGE', op.message);
      return x;
    case 'broadcast':
      return view(value, x, broadcastLayout(value.inputs[0].shape, value.rank));
    case 'transpose':
      return transpose(op, value, x);
    case 'slice':
      return slice(op, value, x);
    case 'pad':
      return pad(op, value, x);
    case 'concat':
      return concat(op, value, data);
    case 'dequantize':
      return dequantize(op, value, data);
    case 'unfold':
      return unfold(op, value, x);
    case 'fold':
      return fold(op, value, x);
    case 'reduce':
      return reduce(op, value, x);
    case 'scan':
      return scan(op, value, x);
    case 'stateScan':
      return stateScan(op, value, data);
    case 'argsort':
      return argsort(op, value, x);
    case 'gather':
      return gather(op, value, data);
    case 'matvec':
    case 'lstm':
    case 'scores':
    case 'attend':
    case 'logSumExp':
    case 'reduceScores':
    case 'attentionGradient':
      return evaluate({ parameters: value.inputs, outputs: [decomposeFused(value)] }, data)[0];
    case 'scatter':
      return scatter(op, value, data);
    default:
      if (isFloat(value.dtype) || isByteContraction(value)) return contraction(op, value, data);
      return evaluate({ parameters: value.inputs, outputs: [decomposeContraction(value)] }, data)[0];
  }
}

/**
 * Computes a graph one primitive at a time, with no pass applied: the meaning that everything else is checked against.
 * Any value may serve as a parameter. A result may share its array with an input.
 */
export function evaluate({ parameters, outputs }: Graph, inputs: readonly HostArray[]): HostArray[] {
  const known = new Map(parameters.map((value, i) => [value, inputs[i]]));
  const dataOf = (value: Value): HostArray => known.get(value) as HostArray;
  const order = traverse(outputs, (value) => known.has(value)).filter((value) => !known.has(value));
  const lastUsers = new Map(order.flatMap((value) => value.inputs.map((input) => [input, value])));
  for (const output of outputs) lastUsers.delete(output);
  for (const value of order) {
    known.set(value, compute(value, value.inputs.map(dataOf)));
    for (const input of value.inputs) if (lastUsers.get(input) === value) known.delete(input);
  }
  return outputs.map(dataOf);
}
