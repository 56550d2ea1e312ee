import * as core from '@sinter/core';
import { checkOptions, invalid, kindOf, show, type Value } from '@sinter/core';
import { checkChoice, checkFlag, checkFloat } from '../arguments.js';
import { type Recording, record, recordMany } from '../record.js';
import { attachGradient } from '../tapes.js';
import { Tensor } from '../tensor.js';

/** How a number is held in one byte. `e4m3` and `e5m2` are PyTorch's `float8_e4m3fn` and `float8_e5m2`. */
export type ByteFormat = 'int8' | 'e4m3' | 'e5m2';

const FORMATS: readonly ByteFormat[] = ['int8', 'e4m3', 'e5m2'];
const RESULTS = ['float32', 'float16', 'bfloat16'] as const;

/** Bytes that stand for their numbers times a scale. */
export interface Quantized {
  /** int8, or uint8 that holds the bits of 8-bit floats. */
  readonly data: Tensor;
  /** Floats that broadcast to the data. */
  readonly scale: Tensor;
  /** How the bytes are read. */
  readonly format: ByteFormat;
}

/** The options of `quantize`. */
export interface QuantizeOptions {
  /** Gives each line along this axis a scale of its own. By default the whole tensor has one. */
  readonly axis?: number;
  /** The scale to use, which broadcasts to the tensor. By default the largest magnitude just fits the format. */
  readonly scale?: Tensor | number;
}

/** The options of `scaledMatmul`. */
export interface ScaledMatmulOptions {
  /** Takes `b` as [columns, inner], as a linear layer keeps its weight. That layout needs no copy. */
  readonly transposeB?: boolean;
  /** [columns], added after the scales. */
  readonly bias?: Tensor;
  /** Of the result. The default is float32. */
  readonly dtype?: 'float32' | 'float16' | 'bfloat16';
}

function scaleOf(op: string, scale: Value, shape: core.Shape): Value {
  const sizes = core.withRank(checkFloat(op, scale).shape, Math.max(scale.rank, shape.length));
  if (scale.rank > shape.length || sizes.some((size, axis) => size !== 1 && size !== shape[axis]))
    invalid(op, `the scale ${show(scale.shape)} does not broadcast to ${show(shape)}`);
  return core.cast(scale, 'float32');
}

function partsOf(op: string, from: Recording, given: Quantized): { data: Value; scale: Value } {
  if (!(given?.data instanceof Tensor)) invalid(op, `it takes { data, scale, format }, not ${kindOf(given)}`);
  const dtype = checkChoice(op, 'the format', given.format, FORMATS) === 'int8' ? 'int8' : 'uint8';
  const data = from.tensor(given.data);
  if (data.dtype !== dtype) invalid(op, `${given.format} data is ${dtype}, not ${data.dtype}`);
  return { data, scale: scaleOf(op, from.tensor(given.scale), data.shape) };
}

function fittingScale(x: Value, format: ByteFormat, axis: number | undefined): Value {
  const axes = axis === undefined ? undefined : [core.axisOf('quantize', axis, x.rank)];
  const peak = core.max(core.abs(x), axes, axis !== undefined);
  const scale = core.div(peak, format === 'int8' ? 127 : core.FLOAT8[format].largest);
  return core.where(core.lessEqual(scale, 0), 1, scale);
}

/**
 * Rounds `x` / scale to one byte each, with ties to even. What does not fit saturates. It has no gradient.
 *
 * @example
 * const weight = sn.quantize(layer.weight, 'e4m3', { axis: -1 }); // a scale for each row
 */
export function quantize(x: Tensor, format: ByteFormat, options: QuantizeOptions = {}): Quantized {
  checkChoice('quantize', 'the format', format, FORMATS);
  checkOptions('quantize', options, ['axis', 'scale']);
  const { axis, scale: given } = options;
  if (axis !== undefined && given !== undefined) invalid('quantize', 'it takes an axis or a scale, not both');
  if (typeof given === 'number' && !(Math.fround(given) > 0 && Math.fround(given) < Infinity))
    invalid('quantize', `the scale must be positive and finite in float32, not ${given}`);
  const [data, scale] = recordMany('quantize', [x, given], (from) => {
    const wide = core.cast(checkFloat('quantize', from.tensor(x)), 'float32');
    const chosen = typeof given === 'number' ? from.number(given, 'float32') : from.optional(given);
    const step = chosen ? scaleOf('quantize', chosen, wide.shape) : fittingScale(wide, format, axis);
    const steps = core.div(wide, step);
    return [
      format === 'int8' ? core.roundToSteps(steps, undefined, 'int8') : core.toFloat8(steps, format),
      core.identity(step),
    ];
  });
  const refuse = (): never => invalid('quantize', 'it has no gradient; apply stopGradient to its input');
  // Whatever is computed from the bytes uses the scale too.
  return { data, scale: attachGradient(scale, [x], refuse), format };
}

/** The float32 numbers that quantized data stands for. */
export const dequantize = (x: Quantized): Tensor =>
  record('dequantize', [x?.data], (from) => {
    const { data, scale } = partsOf('dequantize', from, x);
    return core.mul(x.format === 'int8' ? core.cast(data, 'float32') : core.fromFloat8(data, x.format), scale);
  });

/**
 * The product of quantized matrices, [..., rows, inner] × [inner, columns], on INT8 or FP8 Tensor Cores. `a` has one
 * scale or one for each row, and `b` one or one for each column. Both are int8, or both are 8-bit floats.
 *
 * @example
 * sn.scaledMatmul(sn.quantize(x, 'e4m3'), weight, { transposeB: true, bias, dtype: 'bfloat16' });
 */
export function scaledMatmul(a: Quantized, b: Quantized, options: ScaledMatmulOptions = {}): Tensor {
  const op = 'scaledMatmul';
  checkOptions(op, options, ['transposeB', 'bias', 'dtype']);
  const transposeB = checkFlag(op, 'transposeB', options.transposeB);
  const dtype = checkChoice(op, 'dtype', options.dtype ?? 'float32', RESULTS);
  return record(op, [a?.data, b?.data, options.bias], (from) => {
    const [left, right] = [partsOf(op, from, a), partsOf(op, from, b)];
    const reject = (problem: string): never =>
      invalid(op, `${problem} (${a.format}${show(left.data.shape)} × ${b.format}${show(right.data.shape)})`);
    if (left.data.rank < 1 || right.data.rank !== 2) reject('it takes rows and one matrix');
    const byColumn = (x: Value): Value =>
      core.transpose(core.reshape(x, core.withRank(x.shape, 2)), transposeB ? [0, 1] : [1, 0]);
    const [matrix, scales] = [byColumn(right.data), byColumn(right.scale)];
    const [leading, [columns, depth]] = [left.data.shape.slice(0, -1), matrix.shape];
    if (left.data.shape.at(-1) !== depth) reject('the inner sizes differ');
    if ((left.scale.shape.at(-1) ?? 1) !== 1 || scales.shape[1] !== 1) reject('a scale varies along the inner axis');
    const bias = from.optional(options.bias);
    if (bias && !core.sameShape(bias.shape, [columns]))
      reject(`the bias must be [${columns}], not ${show(bias.shape)}`);

    const rows = core.reshape(left.data, [core.sizeOf(leading), depth]);
    let sums: Value;
    if (a.format !== 'int8' && b.format !== 'int8') sums = core.float8Matmul(rows, matrix, [a.format, b.format]);
    else if (a.format !== b.format) return reject('int8 does not mix with 8-bit floats');
    else sums = core.matmul(core.cast(rows, 'int32'), core.cast(matrix, 'int32'), { transposeB: true });
    const unscaled = core.reshape(core.cast(sums, 'float32'), [...leading, columns]);
    const y = core.mul(core.mul(unscaled, left.scale), core.reshape(scales, [scales.size]));
    return core.cast(bias ? core.add(y, core.cast(checkFloat(op, bias), 'float32')) : y, dtype);
  });
}
