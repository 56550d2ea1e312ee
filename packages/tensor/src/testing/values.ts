import { expect } from 'vitest';
import * as sn from '../index.js';

export const list = (x) => Array.from(x.dataSync());

export function expectClose(x, expected, tolerance = 1e-5) {
  const actual = x instanceof sn.Tensor ? list(x) : Array.from(x);
  const wanted = expected instanceof sn.Tensor ? list(expected) : expected;
  expect(actual).toHaveLength(wanted.length);
  const worst = wanted.reduce((most, y, i) => Math.max(most, Math.abs(actual[i] - y) / Math.max(1, Math.abs(y))), 0);
  expect(worst, `${actual.slice(0, 8)} against ${wanted.slice(0, 8)}`).toBeLessThanOrEqual(tolerance);
}

let state = 1;

/** Uniform numbers between −1 and 1, the same on every run of a test file. */
export function noise(shape) {
  const length = shape.reduce((a, b) => a * b, 1);
  const data = Float32Array.from({ length }, () => {
    state = (state * 48271) % 2147483647;
    return (2 * state) / 2147483647 - 1;
  });
  return sn.tensor(data, shape);
}

/** How many programs `work` compiles. */
export function compiledBy(work) {
  sn.synchronize();
  const before = sn.stats().programsCompiled;
  work();
  return sn.stats().programsCompiled - before;
}

/** Collects garbage, and gives the device memory that is still in use. */
export async function settledMemory() {
  for (let round = 0; round < 4; round++) {
    globalThis.gc();
    await new Promise((resolve) => setTimeout(resolve, 5));
  }
  sn.synchronize();
  return sn.stats().memory.used;
}
