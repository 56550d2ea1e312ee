import { complete } from '@sinter/core';
import { beforeAll, describe, test } from 'vitest';
import { CASES, randomGraph, randomRows } from '../../../cpu/src/testing/cases.js';
import { generatedCandidate } from '../candidates/generated.js';
import { DEVICES } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';

const random = (length, make) => Array.from({ length }, (_, seed) => make(seed));
const cases = [...CASES, ...random(60, randomGraph), ...random(20, randomRows)].map((testCase) => ({
  ...testCase,
  runs: stepsOf(testCase).flatMap((step) =>
    [false, true].map((specialised) => ({ step, candidate: generatedCandidate(step.body, specialised) })),
  ),
}));

describe.each(DEVICES)('generated kernels on the $where', ({ open }) => {
  let device;
  beforeAll(() => {
    device = open();
    complete(
      device.context.kernels.prepare(cases.flatMap(({ runs }) => runs.flatMap(({ candidate }) => candidate.kernels))),
    );
  }, 600_000);

  test.each(cases.map((testCase) => [testCase.name, testCase]))('%s', (_, { runs, tolerance }) => {
    for (const { step, candidate } of runs) checkCandidate(device, step, candidate, tolerance);
  });
});
