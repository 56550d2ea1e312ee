import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { configureForTest, endOfTask, freshScope, sharedScope, withCode } from '../testing/scope.js';

const NEVER = { nodes: Infinity, bytes: Infinity };

describe('flushes', () => {
  test('recording sends nothing, and a read sends only what it needs', () => {
    const scope = freshScope();
    const x = scope.tensor([1, 2]);
    const [wanted, other] = [scope.hold(s.add(x, 1)), scope.hold(s.neg(x))];
    expect(scope.runs).toBe(0);
    expect(scope.read(wanted)).toEqual([2, 3]);
    expect(scope.runtime.stats()).toMatchObject({ programsRun: 1, pendingNodes: 1 });
    expect([scope.read(other), scope.read(wanted), scope.runs]).toEqual([[-1, -2], [2, 3], 2]);
  });

  test('a value that is released before the flush is never computed', () => {
    const scope = freshScope();
    scope.release(scope.hold(s.exp(scope.tensor([1]))));
    scope.runtime.flush();
    expect(scope.runs).toBe(0);
  });

  test('equal steps give equal graphs', () => {
    const scope = freshScope();
    let [w, m] = [scope.filled([2000], 0), scope.filled([2000], 0)];
    for (let step = 1; step <= 10; step++) {
      const gradient = scope.filled([2000], step);
      m = scope.rebind(m, s.add(m, gradient));
      w = scope.rebind(w, s.sub(w, m));
      scope.release(gradient);
      scope.runtime.flush();
    }
    expect([scope.compiled, scope.runs]).toEqual([1, 10]);
    expect([scope.read(m)[1999], scope.read(w)[0]]).toEqual([55, -220]);
  });

  test('the end of a task is a flush, each time', async () => {
    const scope = freshScope();
    for (const runs of [1, 2]) {
      const y = scope.hold(s.add(scope.tensor([runs]), 1));
      await endOfTask();
      expect(scope.runtime.stats()).toMatchObject({ programsRun: runs, pendingNodes: 0 });
      expect([scope.read(y), scope.runs]).toEqual([[runs + 1], runs]);
    }
  });

  test('the soft cap cuts at the next pause, and only there', () => {
    const scope = freshScope({ soft: { nodes: 10, bytes: Infinity }, hard: NEVER });
    let x = scope.rebind(scope.tensor([0]), s.neg(scope.tensor([1])));
    scope.runtime.pause();
    for (let i = 0; i < 20; i++) x = scope.rebind(x, s.add(x, 1));
    expect(scope.runs).toBe(0);
    scope.runtime.pause();
    expect([scope.runs, scope.read(x)]).toEqual([1, [19]]);
  });

  test('the hard cap on nodes bounds a loop that never reads or pauses', () => {
    const scope = freshScope({ soft: NEVER, hard: { nodes: 40, bytes: Infinity } });
    let x = scope.tensor([0]);
    for (let i = 0; i < 1000; i++) {
      x = scope.rebind(x, s.add(x, 1));
      expect(scope.runtime.stats().pendingNodes).toBeLessThanOrEqual(40);
    }
    expect(scope.compiled).toBeLessThanOrEqual(3);
    expect(scope.read(x)).toEqual([1000]);
  });

  test.each(['soft', 'hard'])('the %s cap on bytes bounds the inputs that pending work keeps', (cap) => {
    const bytes = 1 << 16;
    const scope = freshScope({ soft: NEVER, hard: NEVER, [cap]: { nodes: Infinity, bytes: 4 * bytes } });
    let total = scope.tensor([0], []);
    for (let i = 0; i < 100; i++) {
      const batch = scope.filled([bytes / 4], i);
      total = scope.rebind(total, s.add(total, s.max(batch)));
      scope.release(batch);
      if (cap === 'soft') scope.runtime.pause();
      expect(scope.used).toBeLessThan(7 * bytes);
    }
    expect(scope.runs).toBeLessThanOrEqual(100 / 4);
    expect(scope.read(total)).toEqual([4950]);
  });

  test('a deep chain is recorded, dropped or computed without recursion', () => {
    const scope = sharedScope();
    const x = scope.tensor([1, 2]);
    let y = x;
    for (let i = 0; i < 20_000; i++) y = s.neg(y);
    scope.release(scope.hold(y));
    expect(scope.read(y)).toEqual([1, 2]);
  });

  test('work that is already recorded keeps its precision', () => {
    configureForTest({ precision: 'fp32' });
    const scope = sharedScope();
    const [a, b] = [scope.filled([2, 8], 1 + 2 ** -12), scope.filled([8, 2], 1 / 8)];
    const early = scope.hold(s.matmul(a, b));
    configureForTest({ precision: 'bf16' });
    expect([scope.read(early)[0], scope.read(s.matmul(a, b))[0]]).toEqual([1 + 2 ** -12, 1]);
  });
});

describe('a loop of reads does not grow', () => {
  const plain = (state) => [s.add(state, 1), s.sum(s.add(state, 1))];
  const steps = {
    'plain ops': (state) => {
      const next = s.add(state, 1);
      return [next, s.sum(next)];
    },
    'a state that the loss does not use': plain,
    'a call': (state) => s.call('step', [state], ([x]) => plain(x)),
    'a reshaped state': (state) => {
      const next = s.reshape(s.add(s.reshape(state, [1, 2]), 1), [2]);
      return [next, s.sum(next)];
    },
  };

  test.each(Object.entries(steps))('with %s', (_, step) => {
    const scope = freshScope();
    let state = scope.tensor([0, 0]);
    for (let i = 1; i <= 50; i++) {
      const [next, loss] = step(state);
      state = scope.rebind(state, next);
      expect(scope.read(loss)).toEqual([2 * i]);
      expect(scope.runtime.stats().pendingNodes).toBeLessThan(12);
    }
    expect(scope.compiled).toBeLessThanOrEqual(4);
  });
});

describe('values are immutable', () => {
  test.each([false, true])('y = f(w), update w, read y (flush: %s)', (cut) => {
    const scope = sharedScope();
    let w = scope.runtime.markWeight(scope.filled([2000], 1));
    const y = scope.hold(s.mul(w, 10));
    const view = scope.hold(s.reshape(w, [2, 1000]));
    for (let i = 0; i < 3; i++) {
      w = scope.runtime.markWeight(scope.rebind(w, s.add(w, 1)));
      if (cut) scope.runtime.flush();
      expect(scope.read(w)[5]).toBe(2 + i);
    }
    expect([scope.read(y)[5], scope.read(view)[5]]).toEqual([10, 1]);
  });

  test.each([2, 2000])('changing the array that %i elements came from, or were read into, changes nothing', (size) => {
    const scope = sharedScope();
    const data = new Float32Array(size).fill(3);
    const x = scope.own(scope.runtime.fromHost(data, [size], 'float32'));
    data.fill(4);
    scope.runtime.read(x).fill(5);
    expect([scope.read(x)[1], scope.read(s.neg(x))[1]]).toEqual([3, -3]);
  });

  test('a repeated program leaves earlier results alone', () => {
    const scope = sharedScope();
    const results = Array.from({ length: 40 }, (_, i) => {
      const y = scope.hold(s.mul(scope.filled([2000], i), 2));
      scope.runtime.flush();
      return y;
    });
    expect(results.map((y) => scope.read(y)[1999])).toEqual(results.map((_, i) => 2 * i));
  });
});

describe('call', () => {
  test('builds its body once for each key and set of types', () => {
    const scope = sharedScope();
    let built = 0;
    const double = (x) => s.call('double, counted', [x], ([y]) => [s.add(y, y), s.full([], ++built, 'float32')]);
    expect(double(scope.tensor([1])).map((y) => scope.read(y))).toEqual([[2], [1]]);
    expect(double(scope.tensor([5])).map((y) => scope.read(y))).toEqual([[10], [1]]);
    expect(double(scope.tensor([5], [1], 'int32')).map((y) => scope.read(y))).toEqual([[10], [2]]);
  });

  test('its results can be read one after another', () => {
    const scope = sharedScope();
    const results = s.call('three', [scope.tensor([2])], ([x]) => [s.neg(x), s.square(x), x]).map((y) => scope.hold(y));
    expect(results.map((y) => scope.read(y))).toEqual([[-2], [4], [2]]);
  });
});

describe('eager', () => {
  test('evaluates each op at once', () => {
    configureForTest({ eager: true });
    const scope = freshScope();
    const y = scope.hold(s.neg(scope.hold(s.add(scope.tensor([1]), 1))));
    expect(scope.runtime.stats()).toMatchObject({ programsRun: 2, pendingNodes: 0 });
    expect(scope.read(y)).toEqual([-2]);
  });

  test('makes the op itself throw a failed check', () => {
    configureForTest({ eager: true });
    const scope = freshScope();
    const index = s.cast(scope.tensor([9]), 'int32');
    expect(() => scope.hold(s.take(scope.tensor([1, 2]), index, 0))).toThrow(withCode('INDEX_OUT_OF_RANGE'));
  });

  test('handles the several results of one op', () => {
    configureForTest({ eager: true });
    const scope = freshScope();
    const shared = s.add(scope.tensor([1, 2]), 1);
    const results = [s.reshape(shared, [2, 1]), s.neg(shared), s.sum(shared)].map((y) => scope.hold(y));
    expect(results.map((y) => scope.read(y))).toEqual([[2, 3], [-2, -3], [5]]);
  });
});
