import { linearAttention } from '@sinter/core';
import { type Case, caseOf, input } from './case.js';

const SMALL = { from: -0.2, to: 0.2 };
const DECAY = { from: -1, to: 0 };
const RATE = { from: 0, to: 1 };

const attend = (queries, keys, values, options) => Object.values(linearAttention(queries, keys, values, options));

export const LINEAR_ATTENTION_CASES: readonly Case[] = [
  caseOf(
    'linear attention: the gated delta rule, with states that share queries and keys',
    [
      input([2, 5, 2, 32]),
      input([2, 5, 1, 32], 'float32', SMALL),
      input([2, 5, 4, 9]),
      input([2, 4, 32, 9]),
      input([2, 5, 4, 1], 'float32', DECAY),
      input([2, 5, 4], 'float32', RATE),
    ],
    (q, k, v, state, decay, beta) => attend(q, k, v, { state, decay, beta }),
  ),
  caseOf(
    'linear attention: a decay for each of 21 rows, and queries that share a state, in 16 bits',
    [
      input([1, 3, 4, 21], 'float16'),
      input([1, 3, 2, 21], 'float16'),
      input([1, 3, 2, 5], 'float16'),
      input([1, 2, 21, 5], 'float16'),
      input([1, 3, 2, 21], 'float16', DECAY),
    ],
    (q, k, v, state, decay) => attend(q, k, v, { state, decay }),
  ),
  caseOf('linear attention: one token, from no state', [input([3, 1, 1, 4]), input([3, 1, 1, 2])], (qk, v) =>
    attend(qk, qk, v, {}),
  ),
];
