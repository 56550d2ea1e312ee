import * as core from '@sinter/core';
import { checkOptions, type DType, invalid, type Shape, show, type Value } from '@sinter/core';
import { checkDtype, checkList, checkScalar } from '../arguments.js';
import { checkBounds } from '../bounds.js';
import { type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { drawKey } from './generator.js';

/** The options of `uniform`. */
export interface UniformOptions {
  /** The least number, 0 by default. */
  readonly low?: number;
  /** The bound that every number is below, 1 by default. */
  readonly high?: number;
  /** A float, `float32` by default. */
  readonly dtype?: DType;
}

/** The options of `normal`. */
export interface NormalOptions {
  /** 0 by default. */
  readonly mean?: number;
  /** The standard deviation, 1 by default. */
  readonly std?: number;
  /** A float, `float32` by default. */
  readonly dtype?: DType;
}

/** The options of `integers`. */
export interface IntegersOptions {
  /** The least number, 0 by default. */
  readonly low?: number;
  /** The bound that every number is below. */
  readonly high: number;
  /** An integer, `int32` by default. */
  readonly dtype?: DType;
}

function checkFloat(op: string, dtype: DType): DType {
  return core.isFloat(checkDtype(op, dtype)) ? dtype : invalid(op, `it takes a float dtype, not ${dtype}`);
}

function checkShape(op: string, shape: Shape): void {
  core.checkShape(op, checkList(op, 'shape', shape));
}

/** `unit` · `scale` + `offset`, rounded once to `dtype`. */
function stretched(from: Recording, unit: Value, scale: number, offset: number, dtype: DType): Value {
  const wide = core.accumulatorOf(dtype);
  const scaled = core.mul(core.cast(unit, wide), from.number(scale, wide));
  return core.cast(core.add(scaled, from.number(offset, wide)), dtype);
}

/** Numbers that are spread evenly from `low` up to, but not including, `high`. Each has 24 random bits. */
export function uniform(shape: readonly number[], options: UniformOptions = {}): Tensor {
  const op = 'uniform';
  checkOptions(op, options, ['low', 'high', 'dtype']);
  const { low = 0, high = 1, dtype = 'float32' } = options;
  checkShape(op, shape);
  checkFloat(op, dtype);
  checkBounds(op, 'a finite number', { low, high });
  if (low > high) invalid(op, `low must not be above high, but they are ${low} and ${high}`);
  return record(op, [], (from) => {
    const x = stretched(from, core.random(drawKey(from), shape), high - low, low, dtype);
    // Rounding can carry a number up to the bound.
    return core.where(core.less(x, from.number(high, dtype)), x, from.number(low, dtype));
  });
}

/** Normally distributed numbers. */
export function normal(shape: readonly number[], options: NormalOptions = {}): Tensor {
  const op = 'normal';
  checkOptions(op, options, ['mean', 'std', 'dtype']);
  const { mean = 0, std = 1, dtype = 'float32' } = options;
  checkShape(op, shape);
  checkFloat(op, dtype);
  checkBounds(op, 'a finite number', { mean });
  checkBounds(op, 'zero or more', { std });
  return record(op, [], (from) => stretched(from, core.gaussianNoise(drawKey(from), shape), std, mean, dtype));
}

/** int64 numbers of 63 random bits, from three draws. */
function randomBits(from: Recording, shape: Shape): Value {
  const draw = (): Value => core.cast(core.mul(core.random(drawKey(from), shape), 2 ** 21), 'int64');
  return [draw(), draw(), draw()].reduce((high, low) => core.or(core.shiftLeft(high, 21), low));
}

/**
 * Whole numbers from `low` up to, but not including, `high`.
 *
 * @example
 * const rows = sn.random.integers([64], { high: images.shape[0] });
 */
export function integers(shape: readonly number[], options: IntegersOptions): Tensor {
  const op = 'integers';
  checkOptions(op, options, ['low', 'high', 'dtype']);
  const { low = 0, high, dtype = 'int32' } = options;
  checkShape(op, shape);
  if (!core.isInteger(checkDtype(op, dtype))) invalid(op, `it takes an integer dtype, not ${dtype}`);
  checkBounds(op, 'a whole number', { low, high });
  checkBounds(op, 'a whole number, one or more', { 'high − low': high - low });
  for (const end of [low, high - 1]) checkScalar(op, end, dtype);
  return record(op, [], (from) => {
    const offsets = core.rem(randomBits(from, shape), from.number(high - low, 'int64'));
    return core.cast(core.add(offsets, from.number(low, 'int64')), dtype);
  });
}

/** The int32 numbers 0 … `length` − 1 in a random order. */
export function permutation(length: number): Tensor {
  checkBounds('permutation', 'a whole number, zero or more', { 'the length': length });
  return record('permutation', [], (from) => core.argsort(randomBits(from, [length]), false));
}

/**
 * Draws one int32 index along the last axis, with the probabilities `softmax(logits)`. A logit of −Infinity is never
 * drawn.
 *
 * @example
 * const token = sn.random.categorical(sn.div(logits, temperature));
 */
export const categorical = (logits: Tensor): Tensor =>
  record('categorical', [logits], (from) => {
    const scores = from.tensor(logits);
    const wide = core.accumulatorOf(checkFloat('categorical', scores.dtype));
    if (!scores.shape.at(-1)) invalid('categorical', `the last axis of ${show(scores.shape)} has no classes`);
    // The Gumbel-max trick. A draw of 0 would make the noise infinite.
    const unit = core.maximum(core.random(drawKey(from), scores.shape), 2 ** -25);
    const noise = core.cast(core.log(core.neg(core.log(unit))), wide);
    return core.argmax(core.sub(core.cast(scores, wide), noise), [-1]);
  });
