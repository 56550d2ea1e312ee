import { bytesPer, isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import { type ByteOptions, type Epilogue, isContraction, type MathMode } from '../op.js';
import { type EngineOptions, engineSettingsIn } from '../policy.js';
import { broadcastDim, checkShape, equalDims, show } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { SymbolicType, Value } from '../value.js';
import { full, result } from './sources.js';
import { conformed } from './views.js';
import {
  cutFromPadded,
  hasPlainPads,
  paddedImage,
  placesOf,
  type SlidingOptions,
  slidingOf,
  spatialOf,
} from './windows.js';

export const NO_EPILOGUE: Epilogue = { bias: false, residual: false, clamp: 'none' };

export interface ContractionOptions {
  /** Computes float32 in full, whatever the precision setting. */
  readonly exact?: boolean;
}

export interface MatmulOptions extends ContractionOptions {
  readonly transposeA?: boolean;
  readonly transposeB?: boolean;
}

export interface ConvOptions extends SlidingOptions, ContractionOptions, EngineOptions {
  readonly groups?: number;
}

const mathOf = ({ exact }: ContractionOptions): MathMode => (exact ? 'exact' : 'auto');

function checkDtypes(op: string, a: SymbolicType, b: SymbolicType): void {
  if (a.dtype !== b.dtype || a.dtype === 'bool') {
    invalid(op, `the operands must have one numeric dtype, not ${a.dtype} and ${b.dtype}`);
  }
}

/** [B, M, K] × [B, K, N] gives [B, M, N]. Either B may be 1. `matmul` takes any ranks. */
export function batchedMatmul(a: Value, b: Value, options: MatmulOptions = {}): Value {
  checkDtypes('matmul', a, b);
  const { transposeA = false, transposeB = false } = options;
  const [rows, depth] = transposeA ? [a.dims[2], a.dims[1]] : [a.dims[1], a.dims[2]];
  const [otherDepth, columns] = transposeB ? [b.dims[2], b.dims[1]] : [b.dims[1], b.dims[2]];
  const fit = a.rank === 3 && b.rank === 3 && dim.equal(depth, otherDepth);
  const batch = fit ? broadcastDim(a.dims[0], b.dims[0]) : undefined;
  if (batch === undefined) {
    invalid('matmul', `${show(a.dims)} and ${show(b.dims)} are not batches of matrices that can be multiplied`);
  }
  const dims = [batch, rows, columns];
  if (dim.isZero(depth)) return full(dims, 0, a.dtype);
  const op = { kind: 'matmul', transposeA, transposeB, math: mathOf(options), epilogue: NO_EPILOGUE } as const;
  if (!a.symbolic && !b.symbolic) return result(op, [a, b], dims, a.dtype);
  const right = b.dims.with(0, batch).with(transposeB ? 2 : 1, depth);
  return result(op, [conformed(a, a.dims.with(0, batch)), conformed(b, right)], dims, a.dtype);
}

/** Checks a convolution of `input` by `filter`, and gives its attributes and its output's shape. Filters are pinned. */
function describe(op: string, input: SymbolicType, filter: SymbolicType, options: ConvOptions) {
  checkDtypes(op, input, filter);
  const reject = (problem: string): never =>
    invalid(op, `${problem} (input ${show(input.dims)}, filter ${show(filter.dims)})`);
  const [rank, filterShape] = [input.dims.length, filter.dims.map(dim.pin)];
  if (!isFloat(input.dtype)) reject(`it takes floats, not ${input.dtype}`);
  if (rank < 3 || rank > 5 || filterShape.length !== rank)
    reject('the input and the filter need one rank, from 3 to 5');
  const { groups = 1 } = options;
  if (!Number.isInteger(groups) || groups < 1 || filterShape[0] % groups !== 0) {
    reject(`${filterShape[0]} filters do not split into ${groups} groups`);
  }
  const [wanted, channels] = [filterShape[rank - 1] * groups, input.dims[rank - 1]];
  if (!dim.equal(wanted, channels)) {
    reject(`the filter takes ${wanted} input channels but the input has ${dim.hint(channels)}`);
  }
  const window = spatialOf(filterShape);
  const sliding = slidingOf(op, window, options);
  const dims: Dims = [input.dims[0], ...placesOf(op, input.dims, window, sliding), filterShape[0]];
  return [{ ...sliding, groups, math: mathOf(options), ...engineSettingsIn(op, options) }, dims] as const;
}

/** Cross-correlates [N, ...spatial, C] with the filters [K, ...window, C / groups], giving [N, ...places, K]. */
export function conv(x: Value, filter: Value, options: ConvOptions = {}): Value {
  const [convolution, dims] = describe('conv', x, filter, options);
  if (x.isEmpty) return full(dims, 0, x.dtype);
  if (!hasPlainPads(convolution)) return conv(paddedImage(x, convolution), filter, { ...options, pads: undefined });
  return result({ kind: 'conv', ...convolution, epilogue: NO_EPILOGUE }, [x, filter], dims, x.dtype);
}

/** `conv` of int8 or uint8 by int8 filters, in int32, or of 8-bit floats in float32. */
export function byteConv(x: Value, filter: Value, options: ConvOptions & ByteOptions): Value {
  const { fill = 0, float8 } = options;
  const [convolution, dims] = describe(
    'conv',
    { dims: x.dims, dtype: 'float32' },
    { dims: filter.dims, dtype: 'float32' },
    options,
  );
  const dtype = float8 ? 'float32' : 'int32';
  if (x.isEmpty) return full(dims, 0, dtype);
  if (!hasPlainPads(convolution))
    return byteConv(paddedImage(x, convolution, fill), filter, { ...options, pads: undefined });
  const bytes = { ...(fill !== 0 && convolution.pads.flat().some(Boolean) && { fill }), ...(float8 && { float8 }) };
  return result(
    { kind: 'conv', ...convolution, math: 'exact', epilogue: NO_EPILOGUE, ...bytes },
    [x, filter],
    dims,
    dtype,
  );
}

/** Whether a value is a contraction of 8-bit operands, with sums of 32 bits. */
export const isByteContraction = ({ op, inputs, dtype }: Value): boolean =>
  isContraction(op) && bytesPer(inputs[0].dtype) === 1 && bytesPer(dtype) === 4;

function checkGradient(op: string, dy: Value, dims: Dims): void {
  if (!equalDims(dy.dims, dims)) invalid(op, `the convolution gives ${show(dims)}, not ${show(dy.dims)}`);
}

/** The gradient of `conv` for its input, which is also the transposed convolution of `dy`. */
export function convData(dy: Value, filter: Value, inputDims: Dims, options: ConvOptions = {}): Value {
  checkShape('convData', inputDims);
  const [convolution, dims] = describe('convData', { dims: inputDims, dtype: dy.dtype }, filter, options);
  checkGradient('convData', dy, dims);
  if (dy.isEmpty) return full(inputDims, 0, dy.dtype);
  if (hasPlainPads(convolution))
    return result({ kind: 'convData', ...convolution }, [dy, filter], [...inputDims], dy.dtype);
  return cutFromPadded(inputDims, convolution, (padded) =>
    convData(dy, filter, padded, { ...options, pads: undefined }),
  );
}

/** The gradient of `conv` for its filter. */
export function convFilter(x: Value, dy: Value, filterDims: Dims, options: ConvOptions = {}): Value {
  checkShape('convFilter', filterDims);
  const [convolution, dims] = describe('convFilter', x, { dims: filterDims, dtype: dy.dtype }, options);
  checkGradient('convFilter', dy, dims);
  if (x.isEmpty || dy.isEmpty) return full(filterDims, 0, x.dtype);
  if (hasPlainPads(convolution))
    return result({ kind: 'convFilter', ...convolution }, [x, dy], [...filterDims], x.dtype);
  return convFilter(paddedImage(x, convolution), dy, filterDims, { ...options, pads: undefined });
}
