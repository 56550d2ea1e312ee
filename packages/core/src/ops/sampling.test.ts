import { expect, test } from 'vitest';
import { broadcastTo } from '../primitives/views.js';
import { sampleTokens, tokenMask, withTokens } from './sampling.js';
import { known, numbersIn } from './testing/known-values.js';

const keyOf = (seed) => known([seed, 7], [2], 'uint32');

/** Logits of −∞ but for the given probabilities, which are spread over the vocabulary. */
function spread(probabilities, vocabulary) {
  const tokens = probabilities.map((_, i) => (i * 389 + 5) % vocabulary);
  const logits = Array(vocabulary).fill(-Infinity);
  for (const [i, token] of tokens.entries()) logits[token] = Math.log(probabilities[i]) + 3;
  return { logits, tokens };
}

const draws = (logits, rows, options) =>
  numbersIn(sampleTokens(broadcastTo(known(logits), [rows, logits.length]), { key: keyOf(1), ...options }));

test.each([5, 1500])('the greedy token among %i is the first largest, or a NaN', (vocabulary) => {
  const rows = Array.from({ length: 4 }, () => Array(vocabulary).fill(-1));
  rows[0][vocabulary - 1] = 2;
  rows[1][3] = rows[1][vocabulary - 1] = 0;
  rows[2].fill(-Infinity);
  [rows[3][0], rows[3][vocabulary - 2]] = [1e30, Number.NaN];
  expect(numbersIn(sampleTokens(known(rows.flat(), [4, vocabulary])))).toEqual([vocabulary - 1, 3, 0, vocabulary - 2]);
});

const PROBABILITIES = [0.1, 0.4, 0.05, 0.25, 0.2];

test.each([
  [{}, PROBABILITIES],
  [{ temperature: 0.5 }, PROBABILITIES.map((p) => p * p)],
  [{ topK: 3 }, [0, 0.4, 0, 0.25, 0.2]],
  [{ topP: 0.7 }, [0, 0.4, 0, 0.25, 0.2]],
  [{ topP: 0 }, [0, 1, 0, 0, 0]],
  [{ topK: 3, topP: 0.7 }, [0, 0.4, 0, 0.25, 0]],
  [{ topK: 3, topP: 0 }, [0, 1, 0, 0, 0]],
])('draws with %o follow the distribution', (options, weights) => {
  const rows = 'topK' in options ? 400 : 1500;
  const { logits, tokens } = spread(PROBABILITIES, 6);
  const drawn = draws(logits, rows, options);
  const total = weights.reduce((a, b) => a + b);
  for (const [i, token] of tokens.entries()) {
    const [share, p] = [drawn.filter((found) => found === token).length / rows, weights[i] / total];
    expect(Math.abs(share - p)).toBeLessThanOrEqual(4 * Math.sqrt((p * (1 - p)) / rows));
  }
});

test.each([
  [{ topK: 3 }, 3],
  [{ topK: 130 }, 130],
  [{ topK: 130, topP: 0.05 }, 7],
  [{ topP: 0.0051 }, 6],
])('with %o, just the %i most likely of a long vocabulary are drawn', (options, kept) => {
  // Nearly equal logits, so that a token beyond the cut would soon be drawn.
  const rankOf = (token) => (token * 389) % 1100;
  const logits = Array.from({ length: 1100 }, (_, token) => -rankOf(token) * 1e-4);
  const ranks = draws(logits, 24, options).map(rankOf);
  expect(Math.max(...ranks)).toBeLessThan(kept);
  expect(Math.max(...ranks)).toBeGreaterThanOrEqual(Math.floor(kept * 0.8));
});

test('of equals, the top k are the first', () => {
  const logits = Array.from({ length: 1100 }, (_, token) => (token % 300 === 299 || token === 1099 ? 1 : 0));
  expect(new Set(draws(logits, 20, { topK: 2 }))).toEqual(new Set([299, 599]));
});

test('a key repeats its draws, and another does not', () => {
  const [first, again, other] = [1, 1, 2].map((seed) => draws(Array(50).fill(0), 20, { key: keyOf(seed) }));
  expect(again).toEqual(first);
  expect(other).not.toEqual(first);
});

test('seen tokens are penalised, suppressed ones never chosen, and forced ones always', () => {
  const logits = known([4, 3, 1, -1, -1.5, -9], [2, 3]);
  const seen = tokenMask(known([0, 0, 0, 2], [2, 2], 'int64'), 3);
  expect(numbersIn(seen)).toEqual([1, 0, 0, 1, 0, 1]);
  expect(numbersIn(withTokens(seen, known([2, 0], [2], 'int32')))).toEqual([1, 0, 1, 1, 0, 1]);
  expect(numbersIn(sampleTokens(logits, { seen, repetitionPenalty: 2 }))).toEqual([1, 1]);
  expect(numbersIn(sampleTokens(logits, { suppressed: known([1, 1, 0], [3], 'bool') }))).toEqual([2, 2]);
  expect(numbersIn(sampleTokens(logits, { forced: known([-1, 2], [2], 'int32') }))).toEqual([0, 2]);
});

test.each([{ temperature: 0 }, { topK: 1.5 }, { topP: 2 }, { repetitionPenalty: 2 }])('%o is refused', (options) => {
  expect(() => sampleTokens(known([1, 2]), options)).toThrow(Object.keys(options)[0]);
});
