import * as s from '@sinter/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { ATTENTION_GRADIENT_CASES, operands, withGradients } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, graphOf, input } from '../../../cpu/src/testing/cases.js';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { boundCandidate, checkCandidate, generalStepOf, stepsOf } from '../testing/steps.js';
import { reduceScoresKernel } from './attention-gradient.js';
import { kernelsFor, PRELUDE } from './index.js';

/** TF32 and float16 keep ten bits of every operand and term, and bfloat16 keeps seven. */
const TOLERANCES = { tf32: 2e-3, fp16: 2e-3, bf16: 1.6e-2 };

const runs = ATTENTION_GRADIENT_CASES.map((testCase) => ({
  name: testCase.name,
  steps: stepsOf(testCase, 'tf32', ['scores', 'attend']).filter(({ label }) => label.includes('reduceScores')),
}));

describe.each(DEVICES)("the kernels of attention's gradient on the $where", ({ where, open }) => {
  // The host's compiler is slow, so there the cases take turns with the forms.
  const chosen = runs.map(({ name, steps }, i) => {
    const forms = where === 'GPU' || process.env.ALL ? [false, true] : [i % 2 === 1];
    const checks = steps.flatMap((step) => forms.map((form) => [step, reduceScoresKernel(step.body, form)]));
    return { name, checks };
  });
  let device;
  const isAvailable = ({ checks }) =>
    checks.every(([step]) => device.precisions.includes(step.body.outputs[0].op.precision));
  beforeAll(() => {
    device = open();
    const kernels = chosen.filter(isAvailable).flatMap(({ checks }) => checks.map(([, kernel]) => kernel));
    s.complete(device.context.kernels.prepare(kernels));
  }, 600_000);

  test.for(chosen)('$name', ({ checks }, { skip }) => {
    skip(!isAvailable({ checks }), 'this card has no Tensor Cores for that precision');
    expect(checks.length).toBeGreaterThanOrEqual(4);
    for (const [step, kernel] of checks) {
      const { form, precision } = step.body.outputs[0].op;
      checkCandidate(device, step, { name: form, kernels: [kernel], scratch: 0 }, TOLERANCES[precision]);
    }
  });

  test('the kernel of a general program serves other lengths, under a window', () => {
    const shapesAt = (queries, keys) => [queries, keys, queries].map((length) => [2, length, 8]);
    function build(q, k, dy) {
      const back = s.sub(s.reshape(s.iota(q.dims[1]), [q.dims[1], 1]), s.iota(k.dims[1]));
      const products = s.cast(s.matmul(q, k, { transposeB: true }), 'float32');
      const scores = s.where(s.and(s.lessEqual(0, back), s.less(back, 40)), products, -Infinity);
      const weights = s.exp(s.sub(scores, s.cast(s.narrow(dy, 2, 0, 1), 'float32')));
      return s.matmul(s.cast(weights, 'float16'), dy, { transposeA: true });
    }
    const env = new s.ShapeEnv();
    const body = generalStepOf(env, shapesAt(env.variable('queries', 20), env.variable('keys', 30)), build);
    expect(body.outputs[0].op.extras).toEqual(['firstKey', 'lastKey']);
    const general = { kernels: [reduceScoresKernel(body, false)], scratch: 0 };
    for (const sizes of [
      [3, 2],
      [270, 135],
      [9, 150],
    ]) {
      const inputs = shapesAt(...sizes).map((shape) => input(shape, 'float16', { from: -1, to: 1 }));
      const step = stepsOf(caseOf('', inputs, build), 'tf32', ['scores', 'attend']).at(-1);
      checkCandidate(device, step, boundCandidate(general, new s.Binding(env, sizes)), TOLERANCES.fp16);
    }
  });
});

test('each sum of a float16 gradient compiles for sm_75', { timeout: 120_000 }, () => {
  const { steps } = runs.find(({ name }) => name.includes('in float16'));
  const sources = steps.map(({ body }) => PRELUDE + reduceScoresKernel(body, false).source);
  expect(compileWithNvrtc(sources, 75)).toEqual(steps.map(() => expect.any(Uint8Array)));
});

test('both directions compile for more scores than 32-bit indices reach', { timeout: 120_000 }, () => {
  const given = operands(4, 12, 8192, 8192, 8, 8, 'bfloat16');
  const graph = graphOf(
    caseOf(
      '',
      [...given, given[0]],
      withGradients(() => ({ causal: true })),
    ),
  );
  const { steps } = s.complete(s.compileGraph(graph, 'tf32', s.targetWith(['scores', 'attend']))).main.program;
  const sources = steps
    .flatMap(({ body }) => kernelsFor(s.inflate(body), false).kernels)
    .filter(({ body }) => body.includes('typedef i64 Int'))
    .map(({ source }) => PRELUDE + source);
  expect(compileWithNvrtc(sources, 90).map((result) => typeof result === 'string' && result)).toEqual(
    new Array(5).fill(false),
  );
});
