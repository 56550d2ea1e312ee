import { complete } from '@sinter/core';
import { expect, test } from 'vitest';
import { STAGED_STEPS } from '../testing/convolution-steps.js';
import { hostDevice } from '../testing/devices.js';
import { checkCandidate } from '../testing/steps.js';
import { im2colFamilies } from './cublas.js';

const device = hostDevice();
const steps = STAGED_STEPS.filter(({ body }) => body.parameters[0].dtype === 'float32');

test.each(steps)('im2col makes a matmul of $name', (step) => {
  const [family] = im2colFamilies(device.context.gpu, step.body.outputs[0], false, 2 ** 30);
  checkCandidate(device, step, complete(complete(family.specs())[0].build()));
});

test('an im2col matrix over the limit is no candidate', () => {
  expect(im2colFamilies(device.context.gpu, steps[0].body.outputs[0], false, 1000)).toEqual([]);
});
