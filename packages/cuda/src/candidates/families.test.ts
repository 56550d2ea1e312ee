import { complete } from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { CASES } from '../../../cpu/src/testing/cases.js';
import { DEPTHWISE_STEPS, STAGED_STEPS, TILED_STEPS, toleranceOf } from '../testing/convolution-steps.js';
import { gpuDevice, hasGpu } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { familiesFor, hasCandidates } from './families.js';

/** TF32 keeps ten bits of each operand, and FP8 some 14 of its sums. In 16 bits, an unfused epilogue rounds twice. */
const TOLERANCES = { tf32: 2e-3, float16: 2e-3, bfloat16: 1.6e-2, float8: 5e-4 };

const contractions = CASES.filter(({ name }) => /^(matmul|conv)/.test(name));

describe.skipIf(!hasGpu).each(['fp32', 'tf32', 'fp16', 'bf16'])(
  'every candidate that the tuner may pick, in %s',
  (precision) => {
    const device = hasGpu && gpuDevice();

    test.each(contractions.map((testCase) => [testCase.name, testCase]))('%s', (_, testCase) => {
      const steps = stepsOf(testCase, precision).filter(({ body }) => hasCandidates(device.context.gpu, body));
      for (const step of steps) {
        const [{ op, dtype }] = step.body.outputs;
        const { gpu, tuner } = device.context;
        const timed = complete(tuner.rank(complete(tuner.prepare(step.body, familiesFor(gpu, step.body, false)))));
        const libraries = timed.filter(({ candidate }) => candidate.call);
        expect(libraries.length, `libraries for ${step.label}`).toBeGreaterThan(0);
        const tolerance = TOLERANCES[op.float8 ? 'float8' : op.math] ?? TOLERANCES[dtype] ?? testCase.tolerance;
        for (const { candidate } of timed) checkCandidate(device, step, candidate, tolerance);
      }
    });
  },
);

describe.skipIf(!hasGpu)('the first spec of every family', () => {
  const device = hasGpu && gpuDevice();

  test.each([...DEPTHWISE_STEPS, ...TILED_STEPS, ...STAGED_STEPS])('$name', (step) => {
    const built = familiesFor(device.context.gpu, step.body, true).flatMap(({ specs }) => {
      let candidate;
      for (const spec of complete(specs())) candidate ??= complete(spec.build());
      return candidate ?? [];
    });
    expect(built.length).toBeGreaterThan(1);
    for (const candidate of built) checkCandidate(device, step, candidate, toleranceOf(step));
  });
});
