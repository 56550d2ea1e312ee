import { expect, it } from 'vitest';
import { add, where } from '../primitives/elementwise.js';
import { attention, rotate } from './attention.js';
import { matmul } from './matmul.js';
import { softmax } from './normalization.js';
import { counting, known, numbersIn } from './testing/known-values.js';

const LOWEST = -3.4028234663852886e38;
const column = (...numbers) => known(numbers, [1, 1, numbers.length, 1]);
const [q, k, v] = [column(1, 2), column(0.5, -1), column(2, 4)];
const scores = matmul(q, k, { transposeB: true });
const row = (fill) => known([fill, fill, 0, 0], [2, 2]);
const flags = known([0, 0, 1, 1], [2, 2], 'bool');

it.for([
  ['false', { mask: flags }, where(flags, scores, -Infinity), Number.NaN],
  ['−Infinity', { bias: row(-Infinity) }, add(scores, row(-Infinity)), Number.NaN],
  ['the lowest float', { bias: row(LOWEST) }, add(scores, row(LOWEST)), 3],
])('gives what the unfused graph gives for a row that is wholly masked by %s', ([, options, masked, first]) => {
  const second = numbersIn(attention(q, k, v))[1];
  expect(numbersIn(matmul(softmax(masked), v))).toEqual([first, second]);
  expect(numbersIn(attention(q, k, v, options))).toEqual([first, second]);
  expect(numbersIn(attention(q, k, v, { ...options, emptyRows: 'zero' }))).toEqual([first || 0, second]);
});

it('lets a causal query see the cache and itself', () => {
  const flat = [column(0, 0), column(0, 0, 0, 0), column(4, 8, 0, 16)];
  expect(numbersIn(attention(...flat, { causal: true }))).toEqual([4, 6]);
  expect(numbersIn(attention(...flat, { causal: true, offset: 2 }))).toEqual([4, 7]);
  expect(numbersIn(attention(...flat, { causal: true, offset: known([2], [], 'int32') }))).toEqual([4, 7]);
});

it('gives each key head to a run of query heads, and a sink its share', () => {
  const grouped = [known([0, 0, 0, 0], [1, 4, 1, 1]), known([0, 0], [1, 2, 1, 1]), known([6, 8], [1, 2, 1, 1])];
  expect(numbersIn(attention(...grouped))).toEqual([6, 6, 8, 8]);
  expect(numbersIn(attention(...grouped, { sink: known([0], []) }))).toEqual([3, 3, 4, 4]);
});

it('names shapes that do not fit', () => {
  expect(() => attention(q, counting([1, 1, 2, 3]), v)).toThrow(/one batch and head dimension.*key float32\[1,1,2,3\]/);
  expect(() => attention(q, k, v, { bias: counting([3, 2]) })).toThrow(
    'the bias [3,2] does not broadcast to [1,1,2,2]',
  );
});

it('turns pairs by a quarter, and leaves the rest', () => {
  const quarter = [known([1, 2, 3, 4, 5]), known([0, 0]), known([1, 1])];
  expect(numbersIn(rotate(...quarter))).toEqual([-3, -4, 1, 2, 5]);
  expect(numbersIn(rotate(...quarter, true))).toEqual([-2, 1, -4, 3, 5]);
});
