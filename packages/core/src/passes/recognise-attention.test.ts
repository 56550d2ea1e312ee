import { ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { ATTENTION_CASES } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, checkCase, graphOf, input } from '../../../cpu/src/testing/cases.js';
import * as s from '../index.js';

const fused = ['scores', 'attend'];
const device = Object.assign(new ReferenceDevice(), { fused });
const stepsOf = (testCase, precision = 'tf32', whole = fused) =>
  s
    .complete(s.compileGraph(graphOf(testCase), precision, whole))
    .main.program.steps.map(({ body }) => s.describeStep(body).ops);

test.each(ATTENTION_CASES.map((testCase) => [testCase.name, testCase]))('%s is one step, and right', (_, testCase) => {
  for (const precision of ['tf32', 'fp16']) {
    expect(stepsOf(testCase, precision).filter((ops) => /scores|attend|matmul|exp/.test(ops))).toEqual([
      expect.stringMatching(/scores.*attend$/),
    ]);
  }
  checkCase(device, testCase, { precision: 'tf32' });
});

test('the transposes on either side cost no step', () => {
  expect(stepsOf(ATTENTION_CASES.at(-1))).toHaveLength(1);
});

test('fp32, and a device without the kernel, keep the products', () => {
  for (const steps of [stepsOf(ATTENTION_CASES[0], 'fp32'), stepsOf(ATTENTION_CASES[0], 'tf32', [])]) {
    expect(steps.filter((ops) => ops === 'matmul')).toHaveLength(2);
  }
});

const square = [0, 1, 2].map(() => input([2, 16, 16]));
const near = (name, build) => [name, caseOf(name, square, (q, k, v) => build(s.matmul(q, k), v))];

test.each([
  near('weights that are an output', (scores, v) => {
    const weights = s.softmax(scores);
    return [s.matmul(weights, v), weights];
  }),
  near('scores with a second user', (scores, v) => s.add(s.matmul(s.softmax(s.mul(scores, 2)), v), scores)),
  near('a softmax over the queries', (scores, v) => s.matmul(s.softmax(scores, 1), v)),
  near('a softmax over half rows', (scores, v) =>
    s.matmul(s.reshape(s.softmax(s.reshape(scores, [-1, 8])), [2, 16, 16]), v),
  ),
  near('transposed weights', (scores, v) => s.matmul(s.softmax(scores), v, { transposeA: true })),
  near('weights on the right', (scores, v) => s.matmul(v, s.softmax(scores))),
  near('scaled weights', (scores, v) => s.matmul(s.mul(s.softmax(scores), 2), v)),
  near('weights cut to integers', (scores, v) => s.matmul(s.cast(s.cast(s.softmax(scores), 'int32'), 'float32'), v)),
  near('NaN made 1', (scores, v) => {
    const weights = s.softmax(scores);
    return s.matmul(s.where(s.isNotANumber(weights), 1, weights), v);
  }),
])('%s is not attention', (_, testCase) => {
  expect(stepsOf(testCase).join()).not.toMatch(/scores|attend/);
  checkCase(device, testCase, { precision: 'tf32' });
});
