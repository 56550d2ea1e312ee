import { isFloat } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Convolution, Epilogue, MathMode } from '../op.js';
import { type EngineOptions, engineSettingsIn } from '../policy.js';
import { checkShape, type Shape, sameShape, show } from '../shape.js';
import type { TensorType, Value } from '../value.js';
import { full, result } from './sources.js';
import { placesOf, type SlidingOptions, slidingOf, spatialOf } from './windows.js';

export const NO_EPILOGUE: Epilogue = { bias: false, residual: false, clamp: 'none' };

export interface ProductOptions {
  /** Computes float32 in full, whatever the precision setting. */
  readonly exact?: boolean;
}

export interface MatmulOptions extends ProductOptions {
  readonly transposeA?: boolean;
  readonly transposeB?: boolean;
}

export interface ConvOptions extends SlidingOptions, ProductOptions, EngineOptions {
  readonly groups?: number;
}

const mathOf = ({ exact }: ProductOptions): MathMode => (exact ? 'exact' : 'auto');

function checkDtypes(op: string, a: TensorType, b: TensorType): void {
  if (a.dtype !== b.dtype || a.dtype === 'bool') {
    invalid(op, `the operands must have one numeric dtype, not ${a.dtype} and ${b.dtype}`);
  }
}

/** [B, M, K] × [B, K, N] gives [B, M, N]. Either B may be 1. `matmul` takes any ranks. */
export function batchedMatmul(a: Value, b: Value, options: MatmulOptions = {}): Value {
  checkDtypes('matmul', a, b);
  const { transposeA = false, transposeB = false } = options;
  const [rows, depth] = transposeA ? [a.shape[2], a.shape[1]] : [a.shape[1], a.shape[2]];
  const [otherDepth, columns] = transposeB ? [b.shape[2], b.shape[1]] : [b.shape[1], b.shape[2]];
  const batch = a.shape[0] === 1 ? b.shape[0] : a.shape[0];
  if (a.rank !== 3 || b.rank !== 3 || depth !== otherDepth || (b.shape[0] !== 1 && b.shape[0] !== batch)) {
    invalid('matmul', `${show(a.shape)} and ${show(b.shape)} are not batches of matrices that can be multiplied`);
  }
  const shape = [batch, rows, columns];
  if (depth === 0) return full(shape, 0, a.dtype);
  const op = { kind: 'matmul', transposeA, transposeB, math: mathOf(options), epilogue: NO_EPILOGUE } as const;
  return result(op, [a, b], shape, a.dtype);
}

/** Checks a convolution of `input` by `filter`, and gives its attributes and its output's shape. */
function describe(op: string, input: TensorType, filter: TensorType, options: ConvOptions): [Convolution, Shape] {
  checkDtypes(op, input, filter);
  const reject = (problem: string): never =>
    invalid(op, `${problem} (input ${show(input.shape)}, filter ${show(filter.shape)})`);
  const rank = input.shape.length;
  if (!isFloat(input.dtype)) reject(`it takes floats, not ${input.dtype}`);
  if (rank < 3 || rank > 5 || filter.shape.length !== rank)
    reject('the input and the filter need one rank, from 3 to 5');
  const { groups = 1 } = options;
  if (!Number.isInteger(groups) || groups < 1 || filter.shape[0] % groups !== 0) {
    reject(`${filter.shape[0]} filters do not split into ${groups} groups`);
  }
  const [wanted, channels] = [filter.shape[rank - 1] * groups, input.shape[rank - 1]];
  if (wanted !== channels) reject(`the filter takes ${wanted} input channels but the input has ${channels}`);
  const window = spatialOf(filter.shape);
  const sliding = slidingOf(op, window, options);
  const shape = [input.shape[0], ...placesOf(op, input.shape, window, sliding), filter.shape[0]];
  return [{ ...sliding, groups, math: mathOf(options), ...engineSettingsIn(op, options) }, shape];
}

/** Cross-correlates [N, ...spatial, C] with the filters [K, ...window, C / groups], giving [N, ...places, K]. */
export function conv(x: Value, filter: Value, options: ConvOptions = {}): Value {
  const [convolution, shape] = describe('conv', x, filter, options);
  if (x.size === 0) return full(shape, 0, x.dtype);
  return result({ kind: 'conv', ...convolution, epilogue: NO_EPILOGUE }, [x, filter], shape, x.dtype);
}

function checkGradient(op: string, dy: Value, shape: Shape): void {
  if (!sameShape(dy.shape, shape)) invalid(op, `the convolution gives ${show(shape)}, not ${show(dy.shape)}`);
}

/** The gradient of `conv` for its input, which is also the transposed convolution of `dy`. */
export function convData(dy: Value, filter: Value, inputShape: Shape, options: ConvOptions = {}): Value {
  checkShape('convData', inputShape);
  const [convolution, shape] = describe('convData', { shape: inputShape, dtype: dy.dtype }, filter, options);
  checkGradient('convData', dy, shape);
  if (dy.size === 0) return full(inputShape, 0, dy.dtype);
  return result({ kind: 'convData', ...convolution }, [dy, filter], [...inputShape], dy.dtype);
}

/** The gradient of `conv` for its filter. */
export function convFilter(x: Value, dy: Value, filterShape: Shape, options: ConvOptions = {}): Value {
  checkShape('convFilter', filterShape);
  const [convolution, shape] = describe('convFilter', x, { shape: filterShape, dtype: dy.dtype }, options);
  checkGradient('convFilter', dy, shape);
  if (x.size === 0 || dy.size === 0) return full(filterShape, 0, x.dtype);
  return result({ kind: 'convFilter', ...convolution }, [x, dy], [...filterShape], x.dtype);
}
