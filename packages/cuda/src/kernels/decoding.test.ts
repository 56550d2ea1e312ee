import { complete } from '@sinter/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { MATVEC_CASES, TOKEN_CASES } from '../../../cpu/src/testing/decoding-cases.js';
import { generatedCandidate } from '../candidates/generated.js';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { PRELUDE } from './index.js';
import { matvecKernel, matvecLayouts, matvecsIn } from './matvec.js';

const cases = [...MATVEC_CASES, ...TOKEN_CASES].map((testCase) => {
  const steps = stepsOf(testCase, 'fp32', ['scores', 'attend']);
  const [step, ...others] = steps.filter(({ label }) => /matvec|attend/.test(label));
  return { name: testCase.name, steps, step, others, candidate: generatedCandidate(step.body, true) };
});

test.each(cases)('$name: nothing else comes before the step', ({ steps, step, others }) => {
  const isOnWeights = ({ label }) => /^(transpose|cast) /.test(label);
  expect(others).toEqual([]);
  expect(
    steps
      .slice(0, steps.indexOf(step))
      .filter((each) => !isOnWeights(each))
      .map(({ label }) => label),
  ).toEqual([]);
});

describe.each(DEVICES)("a token's kernels on the $where", ({ open }) => {
  let device;
  beforeAll(() => {
    device = open();
    complete(device.context.kernels.prepare(cases.flatMap(({ candidate }) => candidate.kernels)));
  });

  test.each(cases)('$name', ({ step, candidate }) => checkCandidate(device, step, candidate));
});

test.each([75, 90])("a token's kernels compile for sm_%i", (architecture) => {
  const sample = cases.filter((_, i) => i % 4 === architecture % 4);
  const sources = sample.flatMap(({ candidate }) => candidate.kernels.map(({ source }) => PRELUDE + source));
  for (const binary of compileWithNvrtc(sources, architecture)) expect(binary).toBeInstanceOf(Uint8Array);
});

test.each(DEVICES)('every layout that the tuner may choose is right on the $where', ({ open }) => {
  const [device, { step }] = [open(), cases.find(({ name }) => name.includes('a gate'))];
  const layouts = matvecLayouts(matvecsIn(step.body));
  const kernels = layouts.map((layout) => matvecKernel(step.body, layout));
  expect(layouts.length).toBeGreaterThan(2);
  complete(device.context.kernels.prepare(kernels));
  for (const kernel of kernels) checkCandidate(device, step, { name: 'a layout', kernels: [kernel], scratch: 0 });
});
