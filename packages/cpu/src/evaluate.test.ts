import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { evaluate } from './evaluate.js';
import { compute, counting, given } from './testing/numbers.js';

const indices = (...numbers) => given(numbers, [numbers.length], 'int32');

describe('movement', () => {
  const x = counting([2, 3]);

  test.each([
    ['transpose', s.transpose(counting([2, 2, 2]), [2, 0, 1]), [1, 3, 5, 7, 2, 4, 6, 8]],
    ['broadcast', s.broadcastTo(counting([2, 1]), [2, 2, 2]), [1, 1, 2, 2, 1, 1, 2, 2]],
    ['a broadcasting op', s.sub(counting([2, 1]), counting([3])), [0, -1, -2, 1, 0, -1]],
    ['slice', s.slice(x, [1, 2], [2, 2], [-1, -2]), [6, 4, 3, 1]],
    [
      'pad',
      s.pad(
        x,
        [
          [1, 0],
          [0, 1],
        ],
        9,
      ),
      [9, 9, 9, 9, 1, 2, 3, 9, 4, 5, 6, 9],
    ],
    ['concat', s.concat([counting([2, 1]), x], 1), [1, 1, 2, 3, 2, 4, 5, 6]],
    ['a long concat', s.concat(s.split(counting([300]), 0, Array(300).fill(1)), 0), compute(counting([300]))],
    ['tile', s.tile(counting([2, 1]), [2, 2]), [1, 1, 2, 2, 1, 1, 2, 2]],
    ['stack', s.stack([counting([2]), s.neg(counting([2]))], -1), [1, -1, 2, -2]],
    ['gather, clamped', s.gather(x, indices(2, -1, 7), 1), [3, 1, 3, 6, 4, 6]],
    ['scatter', s.scatter('sum', x, indices(1, 2, 1, -1), counting([4, 3])), [1, 2, 3, 12, 15, 18]],
    [
      'scatter of a narrow type',
      s.scatter('max', counting([2], 'int8'), indices(0, 0), given([5, 3], [2], 'int8')),
      [5, 2],
    ],
    [
      'unfold',
      s.unfold(counting([1, 5, 1]), [2], { strides: [2], dilations: [2], pads: [[1, 2]] }, 9),
      [9, 2, 2, 4, 4, 9],
    ],
    ['unfold in 2D', s.unfold(counting([1, 2, 3, 1]), [2, 2]), [1, 2, 4, 5, 2, 3, 5, 6]],
    ['fold', s.fold(counting([1, 3, 2, 1]), [3], { pads: [[0, 1]] }), [1, 5, 9]],
    ['iota', s.iota(3), [0, 1, 2]],
  ])('%s', (_, value, expected) => {
    expect(compute(value)).toEqual(expected);
  });
});

describe('reductions', () => {
  const x = counting([2, 2, 2]);
  const awkward = given([1, 3, 3, 1, 2, NaN, 5, NaN], [2, 4]);

  test.each([
    ['sum over both ends', s.sum(x, [0, 2]), [14, 22]],
    ['prod', s.prod(x, [1]), [3, 8, 35, 48]],
    ['max', s.max(awkward, [1]), [3, NaN]],
    ['min', s.min(awkward, [1]), [1, NaN]],
    ['argmax', s.argmax(awkward, [1]), [1, 1]],
    ['argmin', s.argmin(awkward, [1]), [0, 1]],
    ['argmax over several axes', s.argmax(given([0, 0, 0, 9, 9, 0, 0, 0], [2, 2, 2]), [0, 2]), [2, 1]],
    ['argmax of the lowest value', s.argmax(given([-Infinity, -Infinity])), [0]],
    [
      'reductions of nothing',
      s.stack(
        [s.sum, s.prod, s.max, s.min].map((op) => op(counting([0]))),
        0,
      ),
      [0, 1, -Infinity, Infinity],
    ],
    ['a sum that wraps', s.sum(given([200, 100], [2], 'uint8')), [44]],
    [
      'any and all',
      s.concat(
        [s.any, s.all].map((op) => op(given([0, 2, 0, 0, 3, 1], [3, 2]), [1])),
        0,
      ),
      [1, 0, 1, 0, 0, 1],
    ],
    ['scan', s.scan('sum', x, 1), [1, 2, 4, 6, 5, 6, 12, 14]],
    ['scan of max', s.scan('max', awkward, 1), [1, 3, 3, 3, 2, NaN, NaN, NaN]],
    ['argsort', s.argsort(awkward), [0, 3, 1, 2, 0, 2, 1, 3]],
    ['argsort, descending', s.argsort(awkward, true), [1, 2, 0, 3, 1, 3, 2, 0]],
    ['softmax', s.softmax(given([1000, 1000, -Infinity])), [0.5, 0.5, 0]],
    ['logSoftmax', s.logSoftmax(given([0, -1000])), [0, -1000]],
    ['variance', s.variance(x, [-1]), [0.25, 0.25, 0.25, 0.25]],
    ['the mean of more int8 than int8 can count', s.mean(given(Array(300).fill(100), [300], 'int8')), [100]],
  ])('%s', (_, value, expected) => {
    expect(compute(value)).toEqual(expected);
  });
});

describe('evaluate', () => {
  test('throws the message of a check that fails', () => {
    expect(() => compute(s.take(counting([2]), indices(2), 0))).toThrow('an index is out of range for axis 0 of [2]');
  });

  test('keeps an output that a later value also uses', () => {
    const x = s.parameter({ shape: [1], dtype: 'int32' });
    const y = s.neg(x);
    const results = evaluate({ parameters: [x], outputs: [y, s.mul(y, y), x] }, [Int32Array.of(3)]);
    expect(results.map(([first]) => first)).toEqual([-3, 9, 3]);
  });

  test('rejects a parameter that it was not given', () => {
    expect(() => compute(s.parameter({ shape: [], dtype: 'bool' }))).toThrow('a parameter has no data');
  });
});
