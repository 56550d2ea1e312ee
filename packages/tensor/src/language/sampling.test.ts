import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { compiledBy, list } from '../testing/values.js';

const PROBABILITIES = [0.1, 0.4, 0.05, 0.3, 0.15];
const DRAWS = 4000;
const logits = sn.tensor(PROBABILITIES.map(Math.log));
const rows = logits.broadcastTo([DRAWS, 5]);
const maskOf = (...tokens) => sn.tokenMask(sn.tensor(tokens, { dtype: 'int32' }), 5);

test.each([
  ['nothing', {}, PROBABILITIES],
  ['a temperature', { temperature: 0.5 }, PROBABILITIES.map((p) => p ** 2)],
  ['a temperature in a tensor', { temperature: sn.tensor(2) }, PROBABILITIES.map(Math.sqrt)],
  ['top k', { topK: 2 }, [0, 0.4, 0, 0.3, 0]],
  ['top p', { topP: 0.8 }, [0, 0.4, 0, 0.3, 0.15]],
  ['suppression', { suppressed: maskOf(1, 4) }, [0.1, 0, 0.05, 0.3, 0]],
  ['a penalty', { repetitionPenalty: 2, seen: maskOf(1, 1, 0) }, [0.01, 0.16, 0.05, 0.3, 0.15]],
  ['a temperature of 0', { temperature: 0, suppressed: maskOf(1) }, [0, 0, 0, 1, 0]],
  ['a temperature of 0 in a tensor', { temperature: sn.tensor(0) }, [0, 1, 0, 0, 0]],
])('with %s, tokens come as often as they should', (_, options, weights) => {
  sn.random.seed(1);
  const tokens = list(sn.sample(rows, options));
  const total = weights.reduce((a, b) => a + b);
  for (const [token, weight] of weights.entries()) {
    const [p, count] = [weight / total, tokens.filter((each) => each === token).length];
    expect(Math.abs(count - DRAWS * p)).toBeLessThanOrEqual(4 * Math.sqrt(DRAWS * p * (1 - p)));
  }
});

test('a seed repeats, compiled or not, and each call draws anew', () => {
  const draw = () => sn.sample(rows.slice(0, 0, 40), { temperature: 0.9, topP: 0.95 });
  const [eager, compiled] = [draw, sn.compile(draw)].map((run) => {
    sn.random.seed(7);
    return [list(run()), list(run())];
  });
  expect(compiled).toEqual(eager);
  expect(eager[0]).not.toEqual(eager[1]);
});

test('another temperature compiles nothing', () => {
  const draw = (temperature) => sn.scope(() => sn.sample(logits, { temperature, topP: temperature }));
  draw(0.5);
  draw(0.6);
  expect(compiledBy(() => draw(0.7))).toBe(0);
});

test.each([
  [{ temperature: -1 }, 'the temperature must be zero or more'],
  [{ topK: 1.5 }, 'topK must be a whole number'],
  [{ topP: 2 }, 'topP must be from 0 to 1'],
  [{ topP: sn.ones([2]) }, 'topP must be a number or one float'],
  [{ repetitionPenalty: 1.1 }, 'needs the tokens that were seen'],
  [{ suppressed: sn.ones([5]) }, 'suppressed must be bool'],
  [{ top_k: 1 }, 'top_k'],
])('bad option %#', (options, words) => expect(() => sn.sample(logits, options)).toThrow(words));
