import { ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { ATTENTION_CASES, operands } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, checkCase, graphOf, input } from '../../../cpu/src/testing/cases.js';
import * as s from '../index.js';

const fused = ['scores', 'attend'];
const device = Object.assign(new ReferenceDevice(), { fused });
const stepsOf = (testCase, precision = 'tf32', whole = fused) =>
  s
    .complete(s.compileGraph(graphOf(testCase), precision, s.targetWith(whole)))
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

test('fp32, and a device without the kernel, keep the matmuls', () => {
  for (const steps of [stepsOf(ATTENTION_CASES[0], 'fp32'), stepsOf(ATTENTION_CASES[0], 'tf32', [])]) {
    expect(steps.filter((ops) => ops === 'matmul')).toHaveLength(2);
  }
});

test('a device with Tensor Cores for float16 alone fuses only that', () => {
  const fuses = (dtype, precision) => {
    const testCase = caseOf('', operands(1, 2, 20, 30, 16, 16, dtype), (q, k, v) => s.attention(q, k, v));
    return stepsOf(testCase, precision, ['scores', 'attendInFloat16']).join().includes('attend');
  };
  expect([fuses('float16', 'fp32'), fuses('float32', 'fp16')]).toEqual([true, true]);
  expect([fuses('bfloat16', 'fp32'), fuses('float32', 'tf32'), fuses('float32', 'bf16')]).toEqual([
    false,
    false,
    false,
  ]);
});

test.each([
  [8, true],
  [256, true],
  [12, false],
  [264, false],
])('heads of %i are fused: %s', (headDim, expected) => {
  const testCase = caseOf('', operands(1, 1, 20, 30, headDim), (q, k, v) => s.attention(q, k, v));
  expect(stepsOf(testCase).join().includes('attend')).toBe(expected);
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

const attendOf = (testCase) =>
  s
    .complete(s.compileGraph(graphOf(testCase), 'tf32', s.targetWith(fused)))
    .main.program.steps.map(({ body }) => s.inflate(body).outputs[0])
    .find(({ op }) => op.kind === 'attend');

const heads = [4, 2, 2].map((count, i) => input([2, count, i === 0 ? 5 : 9, 16]));
const lengths = input([2, 1, 1, 1], 'int32', [3, 7]);
const [row, key] = [s.reshape(s.iota(5), [5, 1]), s.iota(9)];
const wide = (x) => s.cast(x, 'int64');
const hiding = (shown, fill = -Infinity) => s.where(shown, s.literal(0, 'float32'), fill);

test.each([
  ['causality', () => ({ causal: true, offset: 2 }), 'lastKey', false],
  ['an offset that is data', (n) => ({ causal: true, offset: s.sub(n, 5), emptyRows: 'zero' }), 'lastKey', false],
  ['a window', () => ({ causal: true, mask: s.less(s.sub(row, key), 2) }), 'firstKey,lastKey', false],
  ['lengths, and a sink', (n) => ({ mask: s.less(key, n), sink: s.cast(n, 'float32') }), 'lastKey,sink', false],
  ['padding on the left', (n) => ({ mask: s.not(s.less(key, n)), softcap: 2 }), 'firstKey', false],
  [
    'two sides hidden',
    (n) => ({ mask: s.not(s.or(s.lessEqual(key, row), s.less(n, key))) }),
    'firstKey,lastKey',
    false,
  ],
  [
    'a triangle of ones, made into a bias',
    () => {
      const ones = s.where(s.lessEqual(wide(s.sub(key, row)), 1), s.full([5, 9], 1, 'float32'), 0);
      return { bias: s.where(s.equal(ones, 0), s.literal(-Infinity, 'float32'), 0) };
    },
    'lastKey',
    false,
  ],
  ['a bound beyond 32 bits', () => ({ mask: s.less(wide(key), s.add(wide(row), 2 ** 40)) }), 'lastKey', false],
  ['a range and holes', () => ({ bias: hiding(s.and(s.less(key, row), s.notEqual(key, 1))) }), 'lastKey', true],
  ['either of two ranges', () => ({ mask: s.or(s.less(key, row), s.less(6, key)) }), '', true],
  ['every second key', () => ({ mask: s.less(s.add(key, key), row) }), '', true],
  ['a mask that is finite', () => ({ bias: hiding(s.less(key, row), -3.4028234e38) }), '', true],
  ['a mask of rows', () => ({ mask: s.less(1, row), emptyRows: 'zero' }), '', true],
])('%s: the range of keys is known, and the result is the same', (name, optionsOf, extras, isMasked) => {
  const testCase = caseOf(name, [...heads, lengths], (q, k, v, n) =>
    s.transpose(s.attention(q, k, v, optionsOf(n)), [0, 2, 1, 3]),
  );
  const attend = attendOf(testCase);
  expect([attend.op.extras.join(), attend.shape]).toEqual([extras, [2, 5, 4, 16]]);
  expect(s.scoresPathOf(attend).some(({ op }) => ['where', 'add'].includes(op.name))).toBe(isMasked);
  checkCase(device, testCase, { precision: 'tf32' });
});

test('a mask that a later op lifts again is no range', () => {
  const [, testCase] = near('lifted', (scores, v) =>
    s.matmul(s.softmax(s.maximum(s.where(s.less(s.iota(16), 3), scores, -Infinity), -1)), v),
  );
  expect(attendOf(testCase).op.extras).toEqual([]);
  checkCase(device, testCase, { precision: 'tf32' });
});
