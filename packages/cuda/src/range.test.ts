import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { Runtime, Series } from '@sinter/runtime';
import { describe, expect, test } from 'vitest';
import { caseOf, dataOf, expectClose, graphOf, input } from '../../cpu/src/testing/cases.js';
import { DEVICES } from './testing/devices.js';

const cached = (length) =>
  caseOf('', [input([1, 2, length, 16]), input([1, 2, 1, 16]), input([length + 1])], (past, token, bias) => {
    const keys = s.concat([past, token], 2);
    return [keys, s.attention(token, keys, keys, { bias })];
  });

const run = (from, count) => s.axesUpTo(count).map((i) => from + i);

const single = (shapeOf, build) => (length) => caseOf('', [input(shapeOf(length))], (x) => build(x, length));

describe.each(DEVICES)('a series on the $where', ({ open }) => {
  /** Checks every length, and gives how many were compiled for themselves. */
  function compiledOver(caseFor, lengths, tolerance = undefined, atEnd = undefined) {
    const runtime = new Runtime(open());
    const series = new Series(runtime.device);
    for (const length of lengths) {
      const testCase = caseFor(length);
      const data = dataOf(testCase, length);
      const inputs = testCase.inputs.map(({ shape, dtype }, i) => runtime.fromHost(data[i], shape, dtype));
      const f = runtime.compile((given) => [testCase.build(...given)].flat(), inputs, 'tf32', series);
      const [results, expected] = [f.run(inputs), evaluate(graphOf(testCase), data)];
      for (const [i, y] of results.entries())
        expectClose(runtime.read(y), expected[i], y.dtype, tolerance, `${length}`);
      if (length % 16 === 0) expect(f.explain()[0].shapes).toContain(`${testCase.inputs[0].shape}`);
      for (const value of [...inputs, ...results]) runtime.release(value);
      f.dispose();
    }
    atEnd?.(runtime);
    series.dispose();
    expect(runtime.memory().used).toBe(0);
    return runtime.stats().programsCompiled;
  }

  test('serves a growing cache and its attention without compiling', () => {
    expect(compiledOver(cached, run(130, 36), 2e-3)).toBe(2);
  });

  const doubled = single(
    (n) => [n, 256],
    (x) => s.add(x, x),
  );

  test('serves later runs of lengths, shorter or far longer, without compiling', () => {
    expect(compiledOver(doubled, [...run(100, 4), ...run(21, 3), ...run(610, 8), ...run(2000, 2), 50])).toBe(2);
  });

  test('is right where the shortest guess is no valid graph', () => {
    const middle = single(
      (n) => [n, 8],
      (x, n) => s.add(s.narrow(s.concat([x, s.exp(x)], 0), 0, 150, 2), s.narrow(x, 0, n - 2, 2)),
    );
    expect(compiledOver(middle, [...run(160, 6), ...run(76, 6), ...run(146, 10)])).toBeLessThan(22);
  });

  test('does not guess at lengths whose intermediates would take much more memory', () => {
    const twice = single(
      (n) => [n, 1 << 14],
      (x) => s.exp(s.scan('sum', x, 0)),
    );
    const peaks = [];
    compiledOver(twice, run(21, 4), undefined, (runtime) => peaks.push(runtime.memory().peak));
    expect(peaks[0]).toBeLessThan(24 << 20);
  });

  test.each([
    [
      'rows that grow in number',
      single(
        (n) => [n, 24],
        (x) => s.softmax(x),
      ),
      200,
    ],
    [
      'a last row, scaled by the length',
      single(
        (n) => [n, 8],
        (x, n) => s.mul(s.narrow(x, 0, n - 1, 1), n),
      ),
      20,
    ],
    [
      'padding',
      single(
        (n) => [3, n],
        (x, n) => s.padAxis(s.exp(x), 1, n, 2),
      ),
      20,
    ],
  ])('serves %s, and goes on into the next range', (_, caseFor, from) => {
    expect(compiledOver(caseFor, [...run(from, 140), ...run(from + 505, 20)])).toBe(2);
  });

  test.each([
    [
      'a length that is vectorised by turns',
      single(
        (n) => [n],
        (x) => s.exp(x),
      ),
      4080,
    ],
    [
      'rows whose teams grow',
      single(
        (n) => [3, n],
        (x) => s.softmax(x),
      ),
      5,
    ],
    [
      'a half of the length',
      single(
        (n) => [n],
        (x, n) => s.narrow(x, 0, n >> 1, 2),
      ),
      8,
    ],
    [
      'one length that is treated apart',
      single(
        (n) => [n],
        (x, n) => (n === 30 ? s.neg(x) : s.exp(x)),
      ),
      10,
    ],
    [
      'lengths that start at one',
      single(
        (n) => [n, 4],
        (x) => s.sub(x, s.sum(x, [0], true)),
      ),
      1,
    ],
  ])('is right for %s', (_, caseFor, from) => {
    expect(compiledOver(caseFor, run(from, 40))).toBeGreaterThan(2);
  });
});
