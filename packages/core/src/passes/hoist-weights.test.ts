import { expect, test } from 'vitest';
import * as s from '../index.js';
import { graphFor, opsOf, stepsOf, tensor, weight } from '../testing/graphs.js';
import { hoistWeights } from './hoist-weights.js';

const [x, w] = [tensor([4, 4]), weight([4])];
const scaled = s.exp(w);

test.each([
  ['work on weights', [s.add(x, s.mul(scaled, 2))], ['exp', 'mul'], ['add']],
  ['a bare or reshaped weight', [s.add(s.add(x, w), s.reshape(w, [4, 1]))], [], ['add', 'add']],
  [
    'what comes before a broadcast',
    [s.concat([x, s.broadcastTo(scaled, x.shape)], 0)],
    ['exp'],
    ['broadcast', 'concat'],
  ],
  ['work on literals alone', [s.add(x, s.cast(s.iota(4), 'float32'))], [], ['iota', 'cast', 'add']],
  ['work with an input', [s.exp(s.mul(w, tensor([])))], [], ['mul', 'exp']],
  ['an output that needs only weights', [s.neg(w), s.neg(x)], [], ['neg', 'neg']],
  ['a transform that is an output too', [scaled, s.add(x, scaled)], ['exp'], ['add']],
])('%s', (_, outputs, once, always) => {
  const { prepare, main } = hoistWeights(graphFor(...outputs));
  expect([opsOf(prepare), opsOf(main)]).toEqual([once, always]);
  expect(stepsOf(...outputs).join()).toContain(always.at(-1));
});
