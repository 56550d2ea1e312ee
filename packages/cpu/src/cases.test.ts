import { ALL_DTYPES, ELEMENTWISE, nameOf, traverse } from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { ReferenceDevice } from './device.js';
import { CASES, checkCase, expectClose, graphOf, randomGraph } from './testing/cases.js';

describe('compiled programs give what `evaluate` gives', () => {
  const device = new ReferenceDevice();

  test.each(CASES.map((testCase) => [testCase.name, testCase]))('%s', (_, testCase) => {
    checkCase(device, testCase);
    expect(device.memory().used).toBe(0);
  });

  test('random graphs', () => {
    const count = Number(process.env.RANDOM_GRAPHS ?? 300);
    for (let seed = 0; seed < count; seed++) {
      expect
        .soft(
          () =>
            checkCase(device, randomGraph(seed, seed % 10 ? 24 : 150), { seed, precision: seed % 2 ? 'fp32' : 'tf32' }),
          `${seed}`,
        )
        .not.toThrow();
    }
  });
});

describe('the cases', () => {
  const values = CASES.flatMap((testCase) => traverse(graphOf(testCase).outputs));

  test('have distinct names', () => {
    expect(new Set(CASES.map(({ name }) => name)).size).toBe(CASES.length);
  });

  test('cover every elementwise op and every dtype', () => {
    const names = new Set(values.map(({ op }) => nameOf(op)));
    expect(Object.keys(ELEMENTWISE).filter((name) => !names.has(name))).toEqual([]);
    expect(new Set(values.map(({ dtype }) => dtype))).toEqual(new Set(ALL_DTYPES));
  });

  test.each([
    ['float32', Float32Array, [1, 2.0001], [1, 2]],
    ['float32', Float32Array, [1, NaN], [1, 2]],
    ['float32', Float32Array, [1, 2], [1, NaN]],
    ['float32', Float32Array, [Infinity], [-Infinity]],
    ['float32', Float32Array, [1e-30], [0]],
    ['float32', Float32Array, [1], [1, 1]],
    ['float64', Float64Array, [2e300], [1e300]],
    ['int32', Int32Array, [2 ** 30], [2 ** 30 + 1]],
  ])('the comparison rejects %s %$', (dtype, Type, actual, expected) => {
    expect(() => expectClose(Type.from(actual), Type.from(expected), dtype)).toThrow();
  });
});
