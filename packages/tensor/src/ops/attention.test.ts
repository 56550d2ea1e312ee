import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';

/** A batch of 4 with 4 keys, whose values are 0 to 3. Each query takes the mean of those that it sees. */
function attended(queries, offset) {
  const values = sn.broadcastTo(sn.tensor([0, 1, 2, 3], [4, 1]), [4, 1, 4, 1]);
  const output = sn.attention(sn.zeros([4, 1, queries, 1]), sn.zeros([4, 1, 4, 1]), values, { causal: true, offset });
  return list(output).map((x) => Math.round(100 * x) / 100);
}

const integers = (numbers, shape = [numbers.length]) => sn.tensor(numbers, { dtype: 'int64', shape });

test('a list of offsets has one for each item of the batch', () => {
  expect(attended(1, integers([0, 1, 2, 3]))).toEqual([0, 0.5, 1, 1.5]);
  expect(attended(1, integers([0, 1, 2, 3], [4, 1, 1, 1]))).toEqual([0, 0.5, 1, 1.5]);
  expect(attended(1, integers([1]))).toEqual([0.5, 0.5, 0.5, 0.5]);
});

test('an offset may be far beyond the keys', () => {
  expect(attended(2, integers([2 ** 31 - 1, 2 ** 32, 2 - 2 ** 32, 1]))).toEqual([1.5, 1.5, 1.5, 1.5, 0, 0, 0.5, 1]);
});

test.for([[[4, 1]], [[1, 4]], [[1, 1, 1, 4]], [[2]]])('offsets of the shape %j are rejected', ([shape]) => {
  expect(() => attended(4, sn.zeros(shape, 'int32'))).toThrow('the offset must be one number, or [4] for the batch');
});
