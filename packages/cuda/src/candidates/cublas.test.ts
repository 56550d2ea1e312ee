import { complete } from '@sinter/core';
import { expect, test } from 'vitest';
import { STAGED_STEPS } from '../testing/convolution-steps.js';
import { hostDevice } from '../testing/devices.js';
import { checkCandidate } from '../testing/steps.js';
import { patchFamilies } from './cublas.js';

const device = hostDevice();
const steps = STAGED_STEPS.filter(({ body }) => body.parameters[0].dtype === 'float32');

test.each(steps)('patches make a matrix product of $name', (step) => {
  const [family] = patchFamilies(device.context.gpu, step.body.outputs[0], false, 2 ** 30);
  checkCandidate(device, step, complete(complete(family.offers())[0].build()));
});

test('patches that exceed the limit are not offered', () => {
  expect(patchFamilies(device.context.gpu, steps[0].body.outputs[0], false, 1000)).toEqual([]);
});
