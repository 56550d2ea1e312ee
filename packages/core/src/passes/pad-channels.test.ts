import { expect, test } from 'vitest';
import * as s from '../index.js';
import { applyPrecision, checked, graphFor, tensor } from '../testing/graphs.js';
import { padChannels } from './pad-channels.js';

test.each([
  ['tf32', 'float32', 3, 1, 4],
  ['tf32', 'float32', 5, 1, 8],
  ['tf32', 'float32', 12, 1, 12],
  ['fp32', 'float16', 3, 1, 4],
  ['fp32', 'bfloat16', 12, 1, 16],
  ['fp32', 'float32', 3, 1, 3],
  ['tf32', 'float64', 3, 1, 3],
  ['tf32', 'float32', 6, 2, 6],
])('under %s, %s with %i channels in %i groups gets %i', (precision, dtype, channels, groups, expected) => {
  const y = s.conv(tensor([2, 5, channels], dtype), tensor([2, 3, channels / groups], dtype), { groups });
  const [{ inputs }] = checked(padChannels, applyPrecision(graphFor(y), precision)).outputs;
  expect(inputs.map(({ shape }) => shape[2])).toEqual([expected, expected / groups]);
});

test("a filter's gradient is computed with the added channels, and given without them", () => {
  const gradient = s.convFilter(tensor([3, 5, 3]), tensor([3, 3, 2]), [2, 3, 3]);
  const [{ inputs }] = checked(padChannels, applyPrecision(graphFor(gradient), 'tf32')).outputs;
  expect(inputs[0].shape).toEqual([2, 3, 4]);
});

test("a strided stem's gradient is computed over blocks of pixels, with no stride", () => {
  const options = {
    strides: [2, 2],
    pads: [
      [3, 3],
      [2, 1],
    ],
  };
  const gradient = s.convFilter(tensor([2, 11, 10, 3]), tensor([2, 6, 5, 2]), [2, 7, 5, 3], options);
  const { outputs } = checked(padChannels, applyPrecision(graphFor(gradient), 'tf32'));
  const { shape, op } = s.traverse(outputs).find(({ op }) => op.kind === 'convFilter');
  expect([shape, op.strides]).toEqual([
    [2, 4, 3, 16],
    [1, 1],
  ]);
});
