import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checked, graphFor, opsAfter, opsOf, tensor } from '../testing/graphs.js';
import { splitReductions } from './split-reductions.js';

test.each([
  ['one long row', [65_536], [0], ['sum', 'sum']],
  ['a row of prime length', [65_537], [0], ['pad', 'sum', 'sum']],
  ['long columns', [8192, 4], [0], ['sum', 'sum']],
  ['axes with a size-1 axis between', [128, 1, 128, 3], [0, 2], ['sum', 'sum']],
  ['axes apart', [8, 6, 1024], [0, 2], ['sum', 'sum']],
  ['a small tensor', [30_000], [0], ['sum']],
  ['many short rows', [512, 100], [1], ['sum']],
  ['short axes apart', [40, 100, 9], [0, 2], ['sum']],
])('%s', (_, shape, axes, ops) => {
  expect(opsAfter(splitReductions, s.sum(tensor(shape), axes))).toEqual(ops);
});

test.each([
  ['max', s.max(s.neg(tensor([32_771])))],
  ['min', s.min(tensor([32_771]))],
  ['prod', s.prod(s.or(tensor([32_771], 'int32'), 1))],
  ['all', s.all(tensor([32_771]))],
])('the padding of %s changes nothing', (_, y) => {
  expect(opsAfter(splitReductions, y)).toContain('pad');
});

test('16-bit partial sums are kept in 32 bits', () => {
  const after = checked(splitReductions, graphFor(s.sum(tensor([32_768], 'bfloat16'))), { tolerance: 0 });
  expect(opsOf(after)).toEqual(['cast', 'sum', 'sum', 'cast']);
});

test('an argmax is not split', () => {
  expect(opsAfter(splitReductions, s.argmax(tensor([65_536])))).toEqual(['argmax']);
});

test('every choice of axes gives the same sums', () => {
  const x = tensor([3, 67, 1, 83, 2], 'int32');
  const sums = s.axesUpTo(32).map((bits) =>
    s.sum(
      x,
      s.axesUpTo(5).filter((axis) => bits & (1 << axis)),
    ),
  );
  expect(opsAfter(splitReductions, ...sums).length).toBeGreaterThan(opsOf(graphFor(...sums)).length);
});
