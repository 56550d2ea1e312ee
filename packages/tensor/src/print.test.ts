import { expect, test } from 'vitest';
import * as sn from './index.js';

test('a tensor with many axes prints briefly', () => {
  const counting = (shape) => sn.reshape(sn.arange(shape.reduce((a, b) => a * b)), shape);
  const lines = String(counting([6, 6, 6, 6, 6, 6, 6])).split('\n');
  expect(lines.length).toBeLessThan(200);
  expect([lines[1], lines.at(-1)]).toEqual(['[[[[[[[     0, ...,      5],', '      [279930, ..., 279935]]]]]]]']);
  expect(String(sn.zeros(new Array(11).fill(2)))).toMatch(/ \[\.\.\.\]$/);
});
