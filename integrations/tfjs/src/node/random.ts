// tfjs draws random numbers in JavaScript, and has no kernel to replace. These draw on the device where nothing depends
// on the values. Whatever else they are given, bad arguments included, goes to tfjs's own.

import { add, cast, floor, gaussianNoise, mul, random, type Shape, truncatedNoise, type Value } from '@sinter/core';
import * as stock from '@tensorflow/tfjs-core';
import { keyFor, maskOf } from '../layers/noise.js';
import { runAsKernel } from '../layers/operation.js';
import { activeBackend } from '../registration.js';

/** So few numbers travel with a run at no cost, and a program that reads them back then waits for nothing. */
const MAX_HOST_DRAWS = 16;

/** A draw has 24 bits, so a much wider range of integers would favour some of them. */
const MAX_INTEGER = 2 ** 16;

type Draw = (key: Value, shape: Shape) => Value;

const isForDevice = (shape: unknown, seed: unknown): boolean =>
  (seed === undefined || seed === null) &&
  Array.isArray(shape) &&
  shape.every((size) => Number.isInteger(size) && size > 0) &&
  stock.util.sizeFromShape(shape) > MAX_HOST_DRAWS &&
  activeBackend() !== undefined;

function suits(dtype: string | undefined, numbers: readonly unknown[]): boolean {
  // Half of float32's range, so that a difference fits too.
  const limit = dtype === 'int32' ? MAX_INTEGER : (dtype ?? 'float32') === 'float32' ? 2 ** 126 : -1;
  return numbers.every((number) => typeof number === 'number' && Math.abs(number) <= limit);
}

/** `draw` · `scale` + `offset`, which are data, so that new ones need no new program. */
const drawn = (draw: Draw, shape: Shape, scale: number, offset: number, finish: (x: Value) => Value): never =>
  runAsKernel('SinterRandom', {}, (_, context) => [
    finish(add(mul(draw(keyFor(context), [...shape]), context.scalar(scale)), context.scalar(offset))),
  ])[0] as never;

const normalBy =
  (draw: Draw, onHost: typeof stock.randomNormal): typeof stock.randomNormal =>
  (shape, mean = 0, stdDev = 1, dtype = undefined, seed = undefined) =>
    isForDevice(shape, seed) && suits(dtype, [mean, stdDev])
      ? drawn(draw, shape, stdDev, mean, (x) => (dtype === 'int32' ? cast(floor(add(x, 0.5)), dtype) : x))
      : onHost(shape, mean, stdDev, dtype, seed);

export const randomNormal = normalBy(gaussianNoise, stock.randomNormal);

export const truncatedNormal = normalBy(truncatedNoise, stock.truncatedNormal);

export const randomStandardNormal: typeof stock.randomStandardNormal = (shape, dtype, seed) =>
  randomNormal(shape, 0, 1, dtype, seed);

/** As in tfjs, integers are floats that have been cut towards zero. */
export const randomUniform: typeof stock.randomUniform = (
  shape,
  min = 0,
  max = 1,
  dtype = 'float32',
  seed = undefined,
) => {
  if (!isForDevice(shape, seed) || !suits(dtype, [min, max])) return stock.randomUniform(shape, min, max, dtype, seed);
  // float32 could round a draw up to `max` itself, which as an index would be out of range.
  const below = max - Math.max(Math.abs(min), Math.abs(max)) * 2 ** -22;
  const range = (dtype === 'int32' && max > min ? below : max) - min;
  return drawn(random, shape, range, min, (x) => (dtype === 'int32' ? cast(x, dtype) : x));
};

export const randomUniformInt: typeof stock.randomUniformInt = (shape, min, max, seed) =>
  randomUniform(shape, min, max, 'int32', seed);

export const dropout: typeof stock.dropout = (x, rate, noiseShape, seed) => {
  if (!(x instanceof stock.Tensor) || x.dtype !== 'float32' || !(rate > 0 && rate < 1))
    return stock.dropout(x, rate, noiseShape, seed);
  const filled = noiseShape?.length === x.rank ? noiseShape.map((size, axis) => size ?? x.shape[axis]) : noiseShape;
  const shape = filled ?? x.shape;
  if (!isForDevice(shape, seed)) return stock.dropout(x, rate, noiseShape, seed);
  const mask = maskOf(shape, rate);
  try {
    return stock.mul(x, mask);
  } finally {
    mask.dispose();
  }
};
