import * as tf from '@tensorflow/tfjs';
import { expect } from 'vitest';
import { configure } from '../index.js';

configure({ precision: 'fp32' });
tf.env().set('PROD', true);

export type Numbers = number[][];

/** Numbers between −1 and 1 that are the same on every backend. */
export const sample = (shape: number[], seed = 1): tf.Tensor => tf.randomUniform(shape, -1, 1, 'float32', seed);

export const numbersOf = (tensors: readonly tf.Tensor[]): Numbers => tensors.map((tensor) => [...tensor.dataSync()]);

/** Calls `work` with tfjs's `cpu` backend in place of Sinter. */
export async function onStock<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  await tf.setBackend('cpu');
  try {
    return await work();
  } finally {
    await tf.setBackend('sinter');
  }
}

/** Each list must be within `tolerance` of its reference, relative to that one's norm or to `floor`. NaN fails. */
export function expectClose(actual: Numbers, expected: Numbers, tolerance = 1e-4, floor = 1e-2): void {
  expect(actual.map(({ length }) => length)).toEqual(expected.map(({ length }) => length));
  for (const [i, reference] of expected.entries()) {
    const error = Math.hypot(...reference.map((value, at) => value - actual[i][at]));
    expect(error / Math.max(Math.hypot(...reference), floor), `result ${i}`).toBeLessThan(tolerance);
  }
}

export async function expectAsStock(work: () => Numbers | Promise<Numbers>): Promise<void> {
  const expected = await onStock(work);
  expect(tf.getBackend()).toBe('sinter');
  expectClose(await work(), expected);
}

/** Gives a model weights that are the same on every backend. Variances stay positive. */
export function seeded<Model extends tf.LayersModel>(model: Model): Model {
  for (const [i, weight] of model.weights.entries()) {
    const values = sample(weight.shape as number[], 100 + i);
    weight.write(weight.name.includes('variance') ? values.abs().add(0.5) : values.mul(0.6));
  }
  return model;
}

/** A scalar that depends on each element of each output in a different way. */
export const weighed = (outputs: tf.Tensor | tf.Tensor[]): tf.Scalar =>
  tf.addN([outputs].flat().map((y, i) => y.mul(sample(y.shape, 50 + i)).sum())) as tf.Scalar;

/** Compares the gradients of `f` with central differences, along two directions for each input. */
export function expectSlopes(f: (...xs: tf.Tensor[]) => tf.Tensor, xs: tf.Tensor[]): void {
  const step = 1e-2;
  const gradients = tf.grads((...args) => weighed(f(...args)))(xs);
  for (const [i, x] of xs.entries()) {
    const directions = [sample(x.shape, 20), sample(x.shape, 21)];
    const at = (shift: tf.Tensor): number => weighed(f(...xs.with(i, x.add(shift)))).dataSync()[0];
    const measured = directions.map((d) => (at(d.mul(step)) - at(d.mul(-step))) / (2 * step));
    expectClose([directions.map((d) => gradients[i].mul(d).sum().dataSync()[0])], [measured], 5e-3, 0.1);
  }
}

/** The names of the kernels that `work` runs. */
export const kernelsOf = async (work: () => unknown): Promise<string[]> =>
  (await tf.profile(() => void work())).kernels.map(({ name }) => name);
