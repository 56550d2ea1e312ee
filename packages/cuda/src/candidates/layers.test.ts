import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { caseOf, input } from '../../../cpu/src/testing/cases.js';
import { gpuDevice, hasGpu } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { layerCandidate, layerOf } from './layers.js';

const image = (values) => [input([2, 9, 8, 12], 'float32', values)];
const pads = (before, after = before) => [
  [before, after],
  [before, after],
];
const lrn = (options) => (x) => s.lrn(x, { before: 2, after: 2, bias: 1.5, alpha: 0.3, beta: 0.75, ...options });
const norm = (x, mean, scale, offset) => s.add(s.mul(s.sub(x, mean), scale), offset);
const channel = input([12]);
const EDGES = [-Infinity, -Infinity, -Infinity, Infinity, 2, Number.NaN, -3];

const MATCHES = [
  ['pooling', caseOf('average pooling', image(), (x) => s.averagePool(x, [2, 3], { strides: [2, 1] }))],
  ['pooling', caseOf('average pooling of NaN', image(EDGES), (x) => s.averagePool(x, [2, 2]))],
  [
    'pooling',
    caseOf('counted pads', image(), (x) => s.averagePool(x, [3, 3], { pads: pads(1), countedPads: pads(1) })),
  ],
  [
    'pooling',
    caseOf('3D pooling', [input([2, 4, 6, 5, 8])], (x) => s.averagePool(x, [2, 2, 2], { strides: [2, 2, 2] })),
  ],
  ['lrn', caseOf('LRN', image(), lrn({}))],
  ['lrn', caseOf('LRN with an alpha of 1', image(), lrn({ before: 1, after: 1, alpha: 1, beta: 0.5 }))],
  ['batchNorm', caseOf('batch norm', [...image(), channel, channel, channel], norm)],
];

test.each(MATCHES.map(([kind, testCase]) => [testCase.name, kind, testCase]))(
  '%s is recognised',
  (_, kind, testCase) => {
    expect(stepsOf(testCase).map(({ body }) => layerOf(body)?.layer.kind)).toEqual([kind]);
  },
);

test.each(
  [
    caseOf('max pooling', image(), (x) => s.maxPool(x, [2, 2])),
    caseOf('uneven pads', image(), (x) => s.averagePool(x, [3, 3], { pads: pads(0, 1), countedPads: pads(0, 1) })),
    caseOf('pads that are not counted', image(), (x) => s.averagePool(x, [3, 3], { pads: pads(1) })),
    caseOf('dilation', image(), (x) => s.averagePool(x, [2, 2], { dilations: [2, 1] })),
    caseOf('another divisor', image(), (x) => s.div(s.sum(s.unfold(x, [2, 2]), [3, 4]), 5)),
    caseOf('a sum over the channels too', image(), (x) => s.div(s.sum(s.unfold(x, [2, 2]), [3, 4, 5]), 4)),
    caseOf('an activation before', image(), (x) => s.averagePool(s.relu(x), [2, 2])),
    caseOf('a lopsided LRN', image(), lrn({ before: 1 })),
    caseOf('an LRN window of 17', image(), lrn({ before: 8, after: 8 })),
    caseOf('statistics along another axis', [input([12, 12]), input([12, 1]), channel, channel], norm),
  ].map((testCase) => [testCase.name, testCase]),
)('%s is left to the generated kernel', (_, testCase) => {
  expect(stepsOf(testCase).filter(({ body }) => layerOf(body))).toEqual([]);
});

describe.skipIf(!hasGpu)("cuDNN's layers on the GPU", () => {
  const device = hasGpu && gpuDevice();
  test.each(MATCHES.map(([, testCase]) => [testCase.name, testCase]))('%s', (_, testCase) => {
    const [step] = stepsOf(testCase);
    checkCandidate(device, step, s.complete(layerCandidate(device.context.gpu, step.body)));
  });
});
