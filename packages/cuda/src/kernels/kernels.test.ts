import { describe, test } from 'vitest';
import { CASES, randomGraph } from '../../../cpu/src/testing/cases.js';
import { generatedCandidate } from '../candidates/families.js';
import { DEVICES } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';

const cases = [...CASES, ...Array.from({ length: 60 }, (_, seed) => randomGraph(seed))];

describe.each(DEVICES)('generated kernels on the $where', ({ open }) => {
  const device = open();

  test.each(cases.map((testCase) => [testCase.name, testCase]))('%s', (_, testCase) => {
    const runs = stepsOf(testCase).flatMap((step) =>
      [false, true].map((specialised) => ({ step, candidate: generatedCandidate(step.body, specialised) })),
    );
    device.workshop.kernels.prepare(runs.flatMap(({ candidate }) => candidate.kernels));
    for (const { step, candidate } of runs) checkCandidate(device, step, candidate, testCase.tolerance);
  });
});
