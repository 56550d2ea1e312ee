import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { dataOf, expectClose, input } from '../../../cpu/src/testing/cases.js';
import { asForward } from './cudnn.js';

function gradientOf(shape, filter, options) {
  const [x, w] = [shape, filter].map((each) => s.parameter(input(each)));
  return s.convData(s.parameter(s.conv(x, w, options)), w, shape, options);
}

test.each([
  [[2, 9, 3], [4, 3, 3], {}],
  [
    [1, 7, 6, 2],
    [3, 3, 2, 2],
    {
      dilations: [2, 1],
      pads: [
        [3, 0],
        [0, 1],
      ],
    },
  ],
  [
    [1, 4, 5, 6, 2],
    [3, 3, 1, 3, 2],
    {
      pads: [
        [1, 1],
        [0, 0],
        [2, 1],
      ],
    },
  ],
])('the data gradient for %j by %j is a forward convolution', (shape, filter, options) => {
  const gradient = gradientOf(shape, filter, options);
  const graph = { parameters: gradient.inputs, outputs: [asForward(gradient), gradient] };
  const [actual, expected] = evaluate(graph, dataOf({ inputs: gradient.inputs }));
  expectClose(actual, expected, 'float32');
});

test.each([{ strides: [2] }, { pads: [[3, 0]] }])('one with %j is not', (options) => {
  expect(asForward(gradientOf([2, 9, 3], [4, 3, 3], options))).toBeUndefined();
});
