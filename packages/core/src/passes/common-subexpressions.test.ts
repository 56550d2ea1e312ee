import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checkOnRandomGraphs, opsAfter, tensor } from '../testing/graphs.js';
import { mergeCommonSubexpressions as pass } from './common-subexpressions.js';

const x = tensor([3, 3]);

test('equal chains are computed once', () => {
  const chain = () => s.sum(s.exp(s.add(x, 1)), [0]);
  expect(opsAfter(pass, chain(), chain())).toEqual(['add', 'exp', 'sum']);
});

test.each([
  ['parameter', s.exp(x), s.exp(tensor(x.shape))],
  ['operand order', s.sub(x, 1), s.sub(1, x)],
  ['sign of zero', s.div(x, 0), s.div(x, -0)],
  ['non-finite literal', s.add(x, NaN), s.add(x, Infinity)],
  ['attribute', s.scan('sum', x, 0), s.scan('sum', x, 1)],
  ['dtype', s.cast(x, 'float16'), s.cast(x, 'bfloat16')],
  ['shape', s.narrow(x, 0, 0, 1), s.narrow(x, 0, 0, 2)],
])('values with another %s stay apart', (_, a, b) => {
  expect(opsAfter(pass, a, b)).toHaveLength(2);
});

test('changes no result of random graphs', () => checkOnRandomGraphs(pass));
