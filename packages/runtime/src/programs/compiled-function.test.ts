import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { cellOf } from '../evaluation/ledger.js';
import { freshScope, sharedScope, watchedScope, withCode } from '../testing/scope.js';

const PAIR = { shape: [2], dtype: 'float32' };
const run = (scope, compiled, ...inputs) => compiled.run(inputs).map((y) => scope.read(scope.own(y)));

describe('compile', () => {
  test('traces once, and runs without recording', () => {
    const scope = freshScope();
    let traces = 0;
    const compiled = scope.runtime.compile(
      ([a, b]) => {
        traces += Number(scope.runtime.tracing);
        return [s.sub(a, b)];
      },
      [PAIR, PAIR],
    );
    for (let i = 0; i < 40; i++)
      expect(run(scope, compiled, scope.tensor([i, 1]), scope.tensor([1, i]))).toEqual([[i - 1, 1 - i]]);
    expect([traces, scope.compiled, scope.runs, scope.runtime.tracing]).toEqual([1, 1, 40, false]);
    compiled.dispose();
  });

  test('gives outputs that are inputs, repeats, captured, constant or empty', () => {
    const scope = sharedScope();
    const captured = scope.tensor([7, 8]);
    const compiled = scope.runtime.compile(
      ([x]) => {
        const y = s.neg(x);
        return [x, y, y, s.reshape(y, [2, 1]), captured, s.iota(2), s.narrow(x, 0, 0, 0)];
      },
      [PAIR, PAIR],
    );
    const x = scope.hold(s.add(scope.tensor([0, 1]), 1));
    expect(run(scope, compiled, x, x)).toEqual([[1, 2], [-1, -2], [-1, -2], [-1, -2], [7, 8], [0, 1], []]);
    compiled.dispose();
  });

  test('keeps what it captured until it is disposed, and prepares it once', () => {
    const [scope, device] = watchedScope();
    const w = scope.hold(s.neg(scope.filled([2000, 1], 2)));
    const compiled = scope.runtime.compile(([x]) => [s.sum(s.mul(x, s.square(w)))], [PAIR]);
    scope.release(w);
    for (const x of [1, 2]) expect(run(scope, compiled, scope.tensor([x, 0]))).toEqual([[8000 * x]]);
    expect(device.counts.runs - scope.runs).toBe(1);
    const used = scope.used;
    compiled.dispose();
    compiled.dispose();
    expect(used - scope.used).toBe(16_000);
    expect(() => compiled.run([scope.tensor([1, 2])])).toThrow(withCode('DISPOSED'));
  });

  test('captures data that is made and released while it traces', () => {
    const scope = sharedScope();
    let y: s.Value;
    const compiled = scope.runtime.compile(
      ([x]) => {
        const table = scope.filled([2000, 1], 3);
        y = scope.hold(s.max(s.mul(x, table), [0]));
        scope.release(table);
        return [y];
      },
      [PAIR],
    );
    scope.release(y);
    expect(run(scope, compiled, scope.tensor([1, 2]))).toEqual([[3, 6]]);
    compiled.dispose();
  });

  test('takes its own precision', () => {
    const scope = sharedScope();
    const x = scope.tensor([1 + 2 ** -10, ...Array(63).fill(0)], [8, 8]);
    const results = ['fp32', 'bf16'].map((precision) => {
      const compiled = scope.runtime.compile(([y]) => [s.matmul(y, y)], [x], precision);
      const [[result]] = run(scope, compiled, x);
      compiled.dispose();
      return result;
    });
    expect(results).toEqual([(1 + 2 ** -10) ** 2, 1]);
  });

  test('checks indices on each run', () => {
    const scope = sharedScope();
    const table = scope.tensor([5, 6]);
    const compiled = scope.runtime.compile(([i]) => [s.take(table, i, 0)], [{ shape: [], dtype: 'int32' }]);
    const at = (i) => run(scope, compiled, scope.tensor([i], [], 'int32'));
    expect(() => at(2)).toThrow(withCode('INDEX_OUT_OF_RANGE'));
    expect(at(1)).toEqual([[6]]);
    compiled.dispose();
  });

  test('rejects other types than it was traced for', () => {
    const scope = sharedScope();
    const compiled = scope.runtime.compile(([x]) => [x], [PAIR]);
    expect(() => compiled.run([scope.tensor([1, 2, 3])])).toThrow('traced for (float32[2]), not (float32[3])');
    expect(() => compiled.run([scope.tensor([1, 2], [2], 'int32')])).toThrow('not (int32[2])');
    expect(() => compiled.run([])).toThrow('not ()');
    compiled.dispose();
  });

  test('rejects a read of an argument, a traced value that escapes, and a bad type, and carries on', () => {
    const scope = sharedScope();
    const { runtime } = scope;
    let escaped: s.Value;
    const trace = ([x]) => {
      escaped = s.neg(x);
      return scope.read(escaped);
    };
    expect(() => runtime.compile(trace, [PAIR])).toThrow('cannot be read while the function is traced');
    expect(() => scope.read(escaped)).toThrow('was used outside it');
    expect(() => runtime.compile(trace, [PAIR, { shape: [-1], dtype: 'float32' }])).toThrow('is not a shape');
    expect([runtime.tracing, scope.read(s.neg(scope.tensor([1])))]).toEqual([false, [-1]]);
  });

  test('warms up and explains without running', () => {
    const [scope, device] = watchedScope();
    const compiled = scope.runtime.compile(([x]) => [s.exp(s.neg(x))], [PAIR]);
    compiled.warmup();
    expect(compiled.explain()).toMatchObject([{ ops: 'neg+exp', shapes: 'float32[2] -> float32[2]' }]);
    expect(device.counts).toMatchObject({ optimised: 1, runs: 0 });
    compiled.dispose();
  });
});

describe('an input that a result replaces', () => {
  const SIZE = 2048;
  const TYPE = { shape: [SIZE], dtype: 'float32' };
  const stepping = (scope) => {
    const compiled = scope.runtime.compile(
      ([state, x], found) => {
        found.replace(state, 0);
        return [s.add(state, x), s.neg(x)];
      },
      [TYPE, TYPE],
    );
    const step = (state, x) => {
      const before = cellOf(state).storage.buffer;
      const [next, negated] = compiled.run([state, x]).map((y) => scope.own(y));
      scope.release(state);
      return { next, negated, moved: cellOf(next).storage.buffer !== before };
    };
    return { compiled, step };
  };

  test('is overwritten, through capture and tuning', () => {
    const scope = freshScope();
    const { compiled, step } = stepping(scope);
    const one = scope.filled([SIZE], 1);
    let state = scope.filled([SIZE], 0);
    for (let i = 1; i <= 20; i++) {
      const { next, moved } = step(state, one);
      expect([moved, scope.read(next)[SIZE - 1]]).toEqual([false, i]);
      state = next;
    }
    compiled.dispose();
  });

  test.each([
    ['a second handle', (scope, state) => scope.hold(state), 5],
    ['a reshape', (scope, state) => scope.hold(s.reshape(state, [2, SIZE / 2])), 5],
    ['pending work', (scope, state) => scope.hold(s.mul(state, 2)), 10],
  ])('is left alone if %s can reach it', (_, keep, expected) => {
    const scope = freshScope();
    const { compiled, step } = stepping(scope);
    const state = scope.filled([SIZE], 5);
    const kept = keep(scope, state);
    const { next, moved } = step(state, scope.filled([SIZE], 1));
    expect([moved, scope.read(next)[0], scope.read(kept)[0]]).toEqual([true, 6, expected]);
    compiled.dispose();
  });

  test('is left alone if it is passed twice', () => {
    const scope = freshScope();
    const { compiled, step } = stepping(scope);
    const state = scope.filled([SIZE], 5);
    const { next, negated, moved } = step(state, state);
    expect([moved, scope.read(next)[0], scope.read(negated)[0]]).toEqual([true, 10, -5]);
    compiled.dispose();
  });
});
