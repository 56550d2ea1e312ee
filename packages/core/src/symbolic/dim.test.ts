import { describe, expect, test } from 'vitest';
import { seeded } from '../../../cpu/src/testing/case.js';
import * as s from '../index.js';

const { dim } = s;

function variables(...examples) {
  const env = new s.ShapeEnv();
  return [env, ...examples.map((example, i) => env.variable('abcd'[i], example))];
}

const admits = (env, ...values) => new s.Binding(env, values).brokenGuard() === undefined;

describe('arithmetic', () => {
  test('gives one object for equal sizes, however they were reached', () => {
    const [, a, b] = variables(5, 7);
    expect(dim.mul(dim.add(a, b), 3)).toBe(dim.add(dim.mul(b, 3), dim.mul(3, a)));
    expect(dim.sub(dim.add(a, 2), a)).toBe(2);
    expect(dim.exactDiv(dim.mul(dim.add(a, 1), dim.add(b, a)), dim.add(a, b))).toBe(dim.add(a, 1));
    expect(dim.ceilDiv(dim.ceilDiv(a, 2), 4)).toBe(dim.ceilDiv(a, 8));
    expect(`${dim.floorDiv(dim.add(dim.mul(a, 6), dim.mul(b, 2)), 4)}`).toBe('floorDiv(b+3*a, 2)');
  });

  test('agrees with plain numbers on random expressions, and proves only what is true', () => {
    for (let seed = 0; seed < 300; seed++) {
      const next = seeded(seed);
      const below = (count) => Math.floor(next() * count);
      const [env, ...leaves] = variables(3, 4, 5);
      const points = Array.from({ length: 8 }, () => leaves.map(() => 1 + below(12)));
      const items = leaves.map((size, i) => ({ size, values: points.map((point) => point[i]) }));
      for (let step = 0; step < 12; step++) {
        const name = ['add', 'sub', 'mul', 'min', 'max', 'floorDiv', 'ceilDiv', 'mod'][below(8)];
        const number = 1 + below(6);
        const divides = /Div|mod/.test(name);
        const x = items[below(items.length)];
        const y = below(2)
          ? { size: number, values: points.map(() => number) }
          : items[below(divides ? 3 : items.length)];
        const values = x.values.map((value, i) => dim[name](value, y.values[i]) + 0);
        if (values.some((value) => Math.abs(value) > 1e6)) continue;
        items.push({ size: dim[name](x.size, y.size), values });
        if (dim.provesAtMost(x.size, y.size)) expect(x.values.every((value, i) => value <= y.values[i])).toBe(true);
      }
      for (const [i, point] of points.entries()) {
        const binding = new s.Binding(env, point);
        expect(binding.brokenGuard()).toBeUndefined();
        expect(
          items.map(({ size }) => binding.of(size) + 0),
          `seed ${seed}`,
        ).toEqual(items.map(({ values }) => values[i]));
      }
    }
  });
});

describe('guards', () => {
  test('hold a comparison to the answer that it gave, unless that is proven', () => {
    const [env, a, b] = variables(5, 7);
    const before = env.guards.length;
    expect([dim.atMost(a, dim.mul(a, b)), dim.equal(a, 0), env.guards.length]).toEqual([true, false, before]);
    expect([dim.less(a, b), dim.equal(a, 3)]).toEqual([true, false]);
    expect([admits(env, 1, 2), admits(env, 2, 2), admits(env, 3, 9), admits(env, 0, 9)]).toEqual([
      true,
      false,
      false,
      false,
    ]);
  });

  test('make sizes that must be equal one size', () => {
    const [env, a, b, c] = variables(4, 4, 8);
    expect(dim.equal(a, b) && dim.equal(dim.mul(c, a), dim.mul(dim.add(a, b), b))).toBe(true);
    expect([dim.simplified(b), dim.simplified(c)]).toEqual([a, dim.mul(a, 2)]);
    expect([admits(env, 9, 9, 18), admits(env, 9, 9, 17), admits(env, 9, 8, 18)]).toEqual([true, false, false]);
  });

  test('let a size of 1 stand for any other', () => {
    const [env, a, b] = variables(1, 1);
    const sum = s.add(s.parameter({ dims: [a, 3], dtype: 'float32' }), s.parameter({ dims: [b, 1], dtype: 'float32' }));
    expect([sum.dims, admits(env, 6, 6), admits(env, 6, 1)]).toEqual([[a, 3], true, false]);
  });

  test('pin just the sizes that are read as numbers, and name who read them', () => {
    const [env, a, b] = variables(5, 7);
    const x = s.parameter({ dims: [a, b, 3], dtype: 'float32' });
    env.origin = 'an old op';
    expect([x.shape.length, x.shape[2], x.shape[1]]).toEqual([3, 3, 7]);
    expect(env.pins).toEqual([{ dim: b, origin: 'an old op' }]);
    expect([admits(env, 9, 7), admits(env, 5, 8)]).toEqual([true, false]);
  });
});
