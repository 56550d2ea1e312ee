import { expect, test } from 'vitest';
import * as s from '../index.js';
import { tensor } from '../testing/graphs.js';
import { alongRows, either, literalOf, named, op, rule } from './patterns.js';

const [x, y] = [tensor([2, 3]), tensor([2, 3])];
const matched = (pattern, value) => rule(pattern, (found) => found)(value);

test('a pattern binds its names, and needs every op to be there', () => {
  const pattern = op('div', named('powers', op('exp', named('x'))), literalOf(2));
  const powers = s.exp(x);
  const found = matched(pattern, s.div(powers, 2));
  expect([found.x === x, found.powers === powers]).toEqual([true, true]);
  for (const other of [s.div(powers, 3), s.mul(powers, 2), s.div(s.log(x), 2), x])
    expect(matched(pattern, other)).toBeUndefined();
});

test('a name that is used twice is one value', () => {
  const square = op('mul', named('x'), named('x'));
  expect([matched(square, s.mul(x, x))?.x === x, matched(square, s.mul(x, y))]).toEqual([true, undefined]);
});

test('a later operand can rule out an earlier alternative', () => {
  const pattern = op('add', either(op('exp', named('x')), named('x')), named('x'));
  const powers = s.exp(x);
  expect(matched(pattern, s.add(powers, x)).x).toBe(x);
  expect(matched(pattern, s.add(powers, powers)).x).toBe(powers);
});

test('a rule that declines one match is given the next', () => {
  const pattern = either(op('exp', named('x')), named('x'));
  const powers = s.exp(x);
  expect(rule(pattern, (found) => (found.x === x ? undefined : found.x))(powers)).toBe(powers);
});

test('a reduction along rows is over the last axis alone', () => {
  const matches = [[1], [0], [0, 1]].map((axes) => !!matched(alongRows('sum', named('x')), s.reduce('sum', x, axes)));
  expect(matches).toEqual([true, false, false]);
});
