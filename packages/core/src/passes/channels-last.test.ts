import { expect, test } from 'vitest';
import * as s from '../index.js';
import { checkOnRandomGraphs, opsAfter, tensor, weight } from '../testing/graphs.js';
import { propagateChannelsLast as pass } from './channels-last.js';

// Equal sizes, so that a mixed-up axis shows in the numbers and not only in the shape.
const image = () => s.toChannelsFirst(tensor([3, 3, 3, 3]));

test.each([
  ['a cast', (x) => s.cast(x, 'float16'), ['cast']],
  ['a sum of two', (x) => s.sub(x, image()), ['sub']],
  ['a scale', (x) => s.mul(tensor([]), x), ['mul']],
  ['an idle reshape', (x) => s.identity(x), []],
  [
    'a broadcast operand',
    (x) => s.sub(x, s.broadcastTo(tensor([3, 3, 1, 1]), x.shape)),
    ['broadcast', 'transpose', 'sub'],
  ],
  ['a pad', (x) => s.padAxis(x, 2, 1, 2, 7), ['pad']],
  ['a slice', (x) => s.narrow(x, 1, 2, 2, -2), ['slice']],
  ['a concat', (x) => s.concat([x, image()], 1), ['concat']],
  ['a reduction', (x) => s.sum(x, [2, 3], true), ['sum']],
  ['an argmax', (x) => s.argmax(x, [1], true), ['argmax']],
])('transposes cancel across %s', (_, between, ops) => {
  expect(opsAfter(pass, s.toChannelsLast(between(image())))).toEqual(ops);
});

test.each([[[3]], [[3, 1, 1]], [[3, 3, 3, 3]]])('a weight of shape %j is transposed instead', (shape) => {
  expect(opsAfter(pass, s.toChannelsLast(s.div(image(), weight(shape))))).toEqual(['transpose', 'div']);
});

test.each([
  ['an operand in another layout', (x) => s.sub(x, tensor(x.shape)), 'sub'],
  ['a concat with another layout', (x) => s.concat([x, tensor(x.shape)], 1), 'concat'],
  ['an argmax over several axes', (x) => s.argmax(x, [1, 2], true), 'argmax'],
  ['a scan', (x) => s.scan('sum', x, 1), 'scan'],
])('they stay around %s', (_, between, op) => {
  expect(opsAfter(pass, s.toChannelsLast(between(image())))).toEqual(['transpose', op, 'transpose']);
});

test('a channels-first network keeps one transpose at each end', () => {
  const layer = (x) => s.relu(s.toChannelsFirst(s.conv(s.toChannelsLast(x), weight([2, 1, 1, 2]))));
  const first = layer(tensor([1, 2, 4, 4]));
  const ops = ['transpose', 'conv', 'maximum', 'conv', 'maximum', 'add', 'transpose'];
  expect(opsAfter(pass, s.add(layer(first), first))).toEqual(ops);
});

test('changes no result of random graphs', () => checkOnRandomGraphs(pass));
