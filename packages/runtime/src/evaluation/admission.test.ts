import * as s from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { Runtime } from '../runtime.js';
import { configureForTest, freshScope, Scope, sharedScope, withCode } from '../testing/scope.js';

describe('small integers are computed on the host', () => {
  test('so reading one does not split the graph', () => {
    const scope = freshScope();
    const pending = scope.hold(s.exp(scope.tensor([0])));
    const shape = scope.tensor([2, 3, 4], [3], 'int64');
    const size = scope.hold(s.prod(s.concat([shape, s.full([1], 5, 'int64')], 0)));
    expect([scope.runtime.peek(size), scope.runtime.peek(pending)]).toEqual([BigInt64Array.of(120n), undefined]);
    expect(scope.read(s.less(size, 121))).toEqual([1]);
    expect([scope.runs, scope.used]).toEqual([0, 0]);
  });

  test('and reach the device as data, not as part of a key', () => {
    const scope = freshScope();
    const table = scope.tensor([10, 20, 30, 40]);
    const at = (i) => scope.read(s.take(table, s.add(scope.tensor([i], [1], 'int32'), 1), 0));
    expect([at(0), at(1), at(2), scope.compiled]).toEqual([[20], [30], [40], 1]);
  });

  test('as are small parts of a long list of indices', () => {
    const scope = freshScope();
    const order = scope.tensor([...Array(5000).keys()], [5000], 'int32');
    expect([scope.read(s.narrow(order, 0, 4000, 2)), scope.runs]).toEqual([[4000, 4001], 0]);
    expect([scope.read(s.sum(order)), scope.runs]).toEqual([[12_497_500], 1]);
  });

  test.each(['a flush', 'eager', 'reads'])('constants can still be used after %s', (how) => {
    configureForTest({ eager: how === 'eager' });
    const scope = freshScope();
    const counts = scope.hold(s.add(s.iota(3), 1));
    const later = scope.hold(s.mul(counts, 2));
    if (how === 'a flush') scope.runtime.flush();
    if (how === 'reads') for (const x of [1, 2]) scope.read(s.mul(s.cast(counts, 'float32'), x));
    expect([scope.read(s.neg(counts)), scope.read(later)]).toEqual([
      [-1, -2, -3],
      [2, 4, 6],
    ]);
    expect(scope.read(s.take(scope.tensor([5, 6, 7, 8]), counts, 0))).toEqual([6, 7, 8]);
    expect(scope.runtime.peek(counts)).toEqual(Int32Array.of(1, 2, 3));
  });

  test('integers that come from the device stay there', () => {
    const scope = freshScope();
    const best = scope.hold(s.argmax(scope.tensor([1, 9, 3])));
    scope.runtime.flush();
    expect([scope.runtime.peek(best), scope.read(s.add(best, 1))]).toEqual([undefined, [2]]);
  });
});

describe('work that needs no device', () => {
  test('a reshape shares its memory, which lives as long as either does', () => {
    const scope = freshScope();
    const x = scope.filled([4096], 7);
    const used = scope.used;
    const view = scope.rebind(x, s.reshape(x, [64, 64]));
    expect([scope.read(view)[4095], scope.used, scope.runs]).toEqual([7, used, 0]);
  });

  test('an empty result', () => {
    const scope = freshScope();
    expect([scope.read(s.exp(scope.filled([3, 0], 0))), scope.runs]).toEqual([[], 0]);
  });
});

describe('misuse is an error', () => {
  test('using, reading or releasing a disposed value', () => {
    const scope = sharedScope();
    const x = scope.filled([2000], 1);
    const lazy = scope.hold(s.neg(scope.tensor([1])));
    scope.release(x, lazy);
    const { runtime } = scope;
    for (const misuse of [
      () => runtime.hold(s.neg(x)),
      () => runtime.read(x),
      () => runtime.read(lazy),
      () => runtime.release(x),
    ]) {
      expect(misuse).toThrow(withCode('DISPOSED'));
    }
  });

  test('mixing devices', () => {
    const [here, there] = [sharedScope(), new Scope(new Runtime(new ReferenceDevice()))];
    expect(() => here.hold(s.add(here.tensor([1]), there.tensor([2])))).toThrow('must be on one device');
  });

  test('data that does not fit its type', () => {
    const { runtime } = sharedScope();
    expect(() => runtime.fromHost(new Float32Array(3), [2, 2], 'float32')).toThrow(
      'tensor: a Float32Array of 3 elements is not a float32[2,2]',
    );
    expect(() => runtime.fromHost(new Float64Array(1), [], 'float32')).toThrow('Float64Array');
    expect(() => runtime.fromHost(new Float32Array(1), [-1, -1], 'float32')).toThrow('is not a shape');
  });
});
