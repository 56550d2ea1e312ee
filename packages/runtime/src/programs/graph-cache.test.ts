import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { configureForTest, freshScope, watchedScope, withCode } from '../testing/scope.js';

describe('what changes between steps is data', () => {
  test('a run-time scalar does not recompile, and a literal does', () => {
    const scope = freshScope();
    const x = scope.filled([2000], 2);
    for (const rate of [1, 2, 3])
      expect(scope.read(s.mul(x, scope.own(scope.runtime.scalar(rate, 'float32'))))[0]).toBe(2 * rate);
    expect(scope.compiled).toBe(1);
    for (const rate of [2, 3]) expect(scope.read(s.mul(x, rate))[0]).toBe(2 * rate);
    expect(scope.compiled).toBe(3);
  });

  test.each(['int32', 'int64'])('nor does the %s position of a slice', (dtype) => {
    const scope = freshScope();
    const x = scope.tensor([...Array(2000).keys()], [1000, 2]);
    const at = (start) => scope.read(s.sliceAt(x, 0, scope.own(scope.runtime.scalar(start, dtype)), 2));
    for (const start of [0, 1, 500, 998]) expect(at(start)).toEqual([0, 1, 2, 3].map((i) => 2 * start + i));
    expect(scope.compiled).toBe(1);
    for (const start of [-1, 999]) expect(() => at(start)).toThrow(withCode('INDEX_OUT_OF_RANGE'));
  });

  test('a convolution has room for its bucket of batches', () => {
    const [scope, device] = watchedScope();
    const filter = scope.filled([4, 1, 4], 1);
    const y = s.exp(s.conv(s.neg(scope.filled([5, 3, 4], 0)), filter));
    expect(scope.read(y)).toEqual(Array(60).fill(1));
    const inArena = device.programs[0].buffers.filter(({ place }) => place.kind === 'arena');
    expect(inArena.map(({ bytes, capacity }) => [bytes, capacity])).toEqual([
      [240, 288],
      [240, 288],
    ]);
  });
});

describe('the key leaves nothing out', () => {
  const image = (x) => s.reshape(x, [1, 4, 4, 1]);
  const filter = (y) => s.reshape(s.narrow(y, 0, 0, 1), [1, 2, 2, 1]);
  const variants = {
    op: [s.add, s.sub, (x, y) => s.sub(y, x), (x) => s.sub(x, x)],
    literal: [0, -0, 1, NaN, Infinity, -Infinity].map((value) => (x) => s.div(x, value)),
    'big literal': [0n, 1n].map((extra) => (x) => s.add(s.cast(x, 'int64'), 2n ** 60n + extra)),
    dtype: ['int8', 'uint8', 'float16', 'bfloat16'].map(
      (dtype) => (x) => s.cast(s.cast(s.mul(x, 33), dtype), 'float32'),
    ),
    slice: [
      [0, 1],
      [1, 1],
      [0, 2],
      [3, -1],
    ].map(
      ([start, step]) =>
        (x) =>
          s.narrow(x, 1, start, 2, step),
    ),
    pad: [
      [0, 1, 0],
      [1, 0, 0],
      [0, 1, 5],
    ].map((args) => (x) => s.padAxis(x, 0, ...args)),
    order: [
      [0, 2, 1],
      [1, 0, 2],
    ].map((order) => (x) => s.transpose(s.reshape(s.narrow(x, 0, 0, 2), [2, 2, 2]), order)),
    scan: [(x) => s.scan('sum', x, 0), (x) => s.scan('sum', x, 1), (x) => s.scan('min', x, 1)],
    sort: [false, true].map((descending) => (x) => s.argsort(x, descending)),
    transposes: [{}, { transposeA: true }, { transposeB: true }].map((options) => (x, y) => s.matmul(x, y, options)),
    window: [{ strides: [2, 2] }, { dilations: [2, 2] }].map(
      (options) => (x, y) => s.conv(image(x), filter(y), options),
    ),
    call: [s.neg, s.square].map((op, i) => (x) => s.call(`variant ${i}`, [x], ([y]) => [op(y)])[0]),
    pick: [0, 1].map((i) => (x) => s.call('both', [x], ([y]) => [s.neg(y), s.square(y)])[i]),
  };

  test.each(Object.entries(variants))('%s', (_, builds) => {
    const scope = freshScope();
    const data = [1, 2].map((seed) => Float32Array.from({ length: 16 }, (_, i) => ((i * 7 + seed * 5) % 16) + 1));
    const [x, y] = data.map((numbers) => scope.tensor(numbers, [4, 4]));
    for (const build of [...builds, ...builds.toReversed()]) {
      const [expected] = evaluate(s.inlineCalls({ parameters: [x, y], outputs: [build(x, y)] }), data);
      expect(scope.read(build(x, y))).toEqual([...expected]);
    }
    expect(scope.compiled).toBeLessThanOrEqual(builds.length);
  });

  test('precision', () => {
    const scope = freshScope();
    const [a, b] = [scope.filled([2, 8], 1 + 2 ** -9 + 2 ** -12), scope.filled([8, 2], 1 / 8)];
    const expected = { fp32: 1 + 2 ** -9 + 2 ** -12, fp16: 1 + 2 ** -9, bf16: 1 };
    for (const precision of ['fp32', 'fp16', 'bf16', 'fp16', 'fp32']) {
      configureForTest({ precision });
      expect(scope.read(s.matmul(a, b))).toEqual(Array(4).fill(expected[precision]));
    }
    expect(scope.compiled).toBe(3);
  });

  test('where an input lies', () => {
    const scope = freshScope();
    const onHost = scope.tensor([1]);
    const onDevice = scope.hold(s.add(onHost, 1));
    const weight = scope.runtime.markWeight(scope.tensor([3]));
    scope.runtime.flush();
    expect([onHost, onDevice, weight, onHost].map((x) => scope.read(s.neg(x))[0])).toEqual([-1, -2, -3, -1]);
  });

  test('which values are outputs', () => {
    const scope = freshScope();
    for (const kept of [[2], [0, 2], [1, 2], [2, 1]]) {
      const chain = [s.neg(scope.tensor([2]))];
      chain.push(s.square(chain[0]));
      chain.push(s.add(chain[1], 1));
      for (const i of kept) scope.hold(chain[i]);
      scope.runtime.flush();
      for (const i of kept) expect(scope.read(chain[i])).toEqual([[-2, 4, 5][i]]);
    }
  });
});

test('the cache is bounded, and keeps the programs that are in use', () => {
  const [scope, device] = watchedScope();
  const x = scope.tensor([1]);
  // A pad's fill is part of a graph's structure.
  for (let i = 0; i < 300; i++) {
    expect([scope.read(s.padAxis(x, 0, 0, 1, i)), scope.read(s.neg(x))]).toEqual([[1, i], [-1]]);
  }
  expect([scope.compiled, device.counts.disposed]).toEqual([301, 301 - 256]);
});
