import { complete } from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { ATTENTION_CASES } from '../../../cpu/src/testing/attention-cases.js';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { attentionKernel } from './attention.js';
import { PRELUDE } from './index.js';

/** TF32 keeps ten bits of the queries, the keys, the weights and the values. */
const TOLERANCE = 2e-3;

const runs = ATTENTION_CASES.flatMap((testCase) => {
  const step = stepsOf(testCase, 'tf32', ['scores', 'attend']).find(({ label }) => label.includes('attend'));
  return [false, true].flatMap((specialised) =>
    [false, true].map((sharesKeys) => ({
      name: testCase.name,
      specialised,
      sharesKeys,
      step,
      candidate: { name: 'generated', kernels: [attentionKernel(step.body, specialised, sharesKeys)], scratch: 0 },
    })),
  );
});

describe.each(DEVICES)('the attention kernel on the $where', ({ open }) => {
  let device;
  test.each(runs)('$name, specialised: $specialised, shares keys: $sharesKeys', ({ step, candidate }) => {
    if (!device) {
      device = open();
      complete(device.context.kernels.prepare(runs.flatMap(({ candidate }) => candidate.kernels)));
    }
    checkCandidate(device, step, candidate, TOLERANCE);
  });
});

test.each([86, 120])('the attention kernel compiles for sm_%i', (architecture) => {
  const sources = runs
    .filter(({ specialised }) => !specialised)
    .map(({ candidate }) => PRELUDE + candidate.kernels[0].source);
  expect(compileWithNvrtc(sources, architecture).filter((result) => typeof result === 'string')).toEqual([]);
});
