import { evaluate } from '@sinter/cpu';
import { expect, test } from 'vitest';
import * as s from '../index.js';
import { graphFor, opsOf, tensor } from '../testing/graphs.js';
import { separateChecks } from './separate-checks.js';

test('a graph without checks is left alone', () => {
  const graph = graphFor(s.neg(tensor([2])));
  expect(separateChecks(graph)).toBe(graph);
});

test.each([1, 3, 40])('%i checks become one status, in order', (count) => {
  const limit = tensor([], 'int32');
  let y = limit;
  for (let i = 0; i < count; i++) y = s.check(s.add(y, 1), s.less(i, limit), `check ${i}`);
  const after = separateChecks(graphFor(y));
  const [result, status] = evaluate(after, [Int32Array.of(2)]);
  expect(opsOf(after)).not.toContain('check');
  expect([result[0], [...status]]).toEqual([2 + count, s.axesUpTo(count).map((i) => Number(i < 2))]);
});
