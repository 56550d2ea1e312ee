import { encode } from '@sinter/core';
import { expect, test } from 'vitest';
import { compare } from './comparison.js';

const array = (values, dtype) => ({ name: 'y', dtype, shape: [values.length], data: encode(values, dtype) });

test.each([
  ['a small error', [3, 4.005], [3, 4], 'float32', true, /error 1.0e-3, allowed 5e-3/],
  ['a large error', [3, 4.05], [3, 4], 'float32', false, /error 1.0e-2/],
  ['a float16 result', [3, 4.03125], [3, 4], 'float16', true, /error 6.3e-3, allowed 1e-2/],
  ['equal zeros', [0], [0], 'float32', true, /error 0/],
  ['equal infinities', [-Infinity, 4.04], [-Infinity, 4], 'float32', false, /error 1.0e-2/],
  ['an overflow', [Infinity, 4], [3, 4], 'float32', false, /infinity/],
  ['NaN', [Number.NaN], [1], 'float32', false, /NaN/],
  ['NaN in both', [Number.NaN], [Number.NaN], 'float32', false, /host's result holds NaN/],
  ['integers', [2n ** 60n, 1n], [2n ** 60n + 1n, 1n], 'int64', false, /1 of 2 integers differ/],
  ['another shape', [1], [1, 1], 'int32', false, /int32\[1\], but the host's is int32\[2\]/],
])('%s is judged', (_, ours, theirs, dtype, ok, detail) => {
  const found = compare(array(ours, dtype), array(theirs, dtype), 'tf32');
  expect(found).toMatchObject({ ok, detail: expect.stringMatching(detail) });
});
