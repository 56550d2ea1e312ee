import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { ATTENTION_GRADIENT_CASES, operands, withGradients } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, dataOf, input, weight } from '../../../cpu/src/testing/cases.js';
import { BYTE_CASES, FLOAT8_CASES, JOINED_CASES } from '../../../cpu/src/testing/joined-cases.js';
import { gpuDevice, hasGpu, hostDevice } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { familiesFor, hasCandidates } from './families.js';
import { generatedCandidate } from './generated.js';

const FUSED = ['scores', 'attend', 'attentionGradient'];
/** The forward step, which keeps its statistics, and the backward one. */
const attentionStepsOf = (testCase) =>
  stepsOf(testCase, 'tf32', FUSED).filter(({ label }) => /logSumExp|attentionGradient/.test(label));

test('a library runs between kernels for the work that was joined to its contraction', () => {
  const [x, gate, w] = [input([2, 3, 4, 8]), input([2, 1, 1, 8]), weight([16, 1, 1, 8])].map((type) =>
    s.parameter(type),
  );
  const body = {
    parameters: [gate, w, x],
    outputs: [s.cast(s.tanh(s.conv(s.mul(x, gate), w, { exact: true })), 'float16')],
  };
  const testCase = caseOf(
    '',
    body.parameters.map(({ shape }) => input(shape)),
    (...given) => s.inflate(s.flatten(body), given).outputs,
  );
  const step = { body, data: dataOf(testCase), expected: stepsOf(testCase).at(-1).expected, label: 'joined' };
  const device = hostDevice();
  const [library] = familiesFor(device.context.gpu, body, false);
  const candidate = s.complete(s.complete(library.specs())[0].build());
  expect(candidate).toMatchObject({ engine: 'cuBLASLt', callAt: 1, staged: 768 + 1536, kernels: { length: 2 } });
  checkCandidate(device, step, candidate);
});

test("attention's gradient has kernels of its own where cuDNN has none, which store no scores", () => {
  const small = operands(1, 2, 20, 20, 8, 8, 'float16', 1);
  const [forward, step] = attentionStepsOf(
    caseOf(
      '',
      [...small, small[0]],
      withGradients(() => ({ causal: true })),
    ),
  );
  for (const each of [forward, step]) checkCandidate(hostDevice(), each, generatedCandidate(each.body, false), 2e-3);

  const scratchAt = (length) => {
    const inputs = [0, 1, 2, 3, 4].map(() => s.parameter({ shape: [1, 2, length, 64], dtype: 'bfloat16' }));
    const gradient = new s.Value(step.body.outputs[0].op, inputs, [1, length, 384], 'bfloat16');
    return generatedCandidate({ parameters: inputs, outputs: [gradient] }, false).scratch;
  };
  expect(scratchAt(8192)).toBeLessThanOrEqual(8 * scratchAt(1024));
});

describe.skipIf(!hasGpu)('every candidate that the tuner may pick on the GPU', () => {
  const device = hasGpu && gpuDevice();
  function ranked(step, tolerance) {
    const { gpu, tuner } = device.context;
    const trial = s.complete(tuner.prepare(step.body, familiesFor(gpu, step.body, true)));
    const timed = s.complete(tuner.rank(trial)).map(({ candidate }) => candidate);
    expect(timed.map(({ name }) => name).sort()).toEqual(trial.candidates.map(({ name }) => name).sort());
    for (const candidate of timed) checkCandidate(device, step, candidate, tolerance);
    return timed;
  }

  test.each([...BYTE_CASES, ...FLOAT8_CASES, ...JOINED_CASES])('$name', (testCase) => {
    const steps = stepsOf(testCase, 'tf32').filter(({ body }) => hasCandidates(device.context.gpu, body));
    expect(steps.length).toBeGreaterThan(0);
    for (const step of steps) expect(ranked(step, testCase.tolerance).length).toBeGreaterThan(0);
  });

  const plain = operands(2, 3, 200, 200, 64, 64, 'bfloat16');
  test.for([
    ATTENTION_GRADIENT_CASES[1],
    caseOf(
      'with no mask',
      [...plain, plain[0]],
      withGradients(() => ({})),
    ),
  ])('$name', (testCase, { skip }) => {
    skip(!device.target.fused.includes('attentionGradient'), 'this card has no cuDNN for it');
    const tolerance = testCase.inputs[0].dtype === 'float16' ? 2e-3 : 1.6e-2;
    const engines = attentionStepsOf(testCase).map((step) => ranked(step, tolerance).map(({ engine }) => engine));
    expect(engines).toEqual([0, 1].map(() => expect.arrayContaining(['cuDNN', 'generated'])));
  });
});
