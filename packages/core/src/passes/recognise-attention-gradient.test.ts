import { evaluate, ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { ATTENTION_GRADIENT_CASES, operands, withGradients } from '../../../cpu/src/testing/attention-cases.js';
import { caseOf, checkCase, dataOf, expectClose, graphOf, input } from '../../../cpu/src/testing/cases.js';
import * as s from '../index.js';

const fused = ['scores', 'attend'];
const device = Object.assign(new ReferenceDevice(), { fused });
const programOf = (testCase, precision = 'tf32') =>
  s.complete(s.compileGraph(graphOf(testCase), precision, s.targetWith(fused))).main.program;
const resultsOf = ({ steps }) => steps.map(({ body }) => body.nodes[body.outputs[0]]);
const formsOf = (program) => resultsOf(program).flatMap(({ op }) => op.form ?? (op.kind === 'matmul' ? 'stored' : []));

test.each(ATTENTION_GRADIENT_CASES)('$name is fused, and right', (testCase) => {
  const forward = testCase.name.includes('dropout') ? ['matmul'] : [];
  const expected = ['matmul', ...forward, 'statistics', 'transposedMatmul', 'transposedMatmul'];
  expect(formsOf(programOf(testCase)).sort()).toEqual(expected);
  const { dtype } = testCase.inputs[0];
  checkCase(
    device,
    { ...testCase, tolerance: { float32: 1e-5, float16: 2e-3, bfloat16: 1.6e-2 }[dtype] },
    { precision: 'tf32' },
  );
});

test.each([false, true])('memory grows in proportion to the length, with dropout: %s', (drops) => {
  const largestAt = (length) => {
    const given = operands(1, 4, length, length, 64, 64, 'bfloat16');
    const optionsOf = (key) => ({
      causal: true,
      dropout: drops ? { key, rate: 0.1 } : undefined,
    });
    const { buffers } = programOf(caseOf('', [...given, given[0], input([2], 'uint32')], withGradients(optionsOf)));
    return Math.max(...buffers.map(({ bytes }) => bytes));
  };
  expect(largestAt(8192)).toBe(8 * largestAt(1024));
});

const biased = (headDim) => {
  const given = operands(1, 2, 6, 10, headDim, headDim, 'float32', 1);
  return caseOf(
    'a bias',
    [...given, given[0], input([2, 6, 10])],
    withGradients((bias) => ({ bias, causal: true }), 4),
  );
};

test('the gradients, that of a bias among them, are those of the primitives', () => {
  const testCase = { ...biased(8), tolerance: 1e-5 };
  const derived = graphOf({
    ...testCase,
    build(q, k, v, dy, bias) {
      const [tape, y] = [new s.Tape([q, k, v, bias]), s.attention(q, k, v, { bias, causal: true })];
      tape.note([y], () => false);
      return [y, ...tape.gradients([y], [dy])];
    },
  });
  const [actual, expected] = [graphOf(testCase), derived].map((graph) =>
    evaluate(s.inlineCalls(graph), dataOf(testCase)),
  );
  for (const [i, result] of actual.entries()) expectClose(result, expected[i], 'float32', 1e-5);
  checkCase(device, testCase, { precision: 'tf32' });
});

test('unfused, the scores of the backward pass are computed once', () => {
  for (const program of [programOf(biased(8), 'fp32'), programOf(biased(12))])
    expect(formsOf(program)).toEqual(new Array(6).fill('stored'));
});

test('weights that something else reads are stored', () => {
  const testCase = caseOf('shared weights', [input([2, 16, 16]), input([2, 16, 1])], (x, shift) => {
    const weights = s.exp(s.sub(s.matmul(x, x), shift));
    return [s.matmul(weights, x), weights];
  });
  expect(formsOf(programOf(testCase))).toEqual(['stored', 'stored']);
});

test('the forward pass runs once, and plain self-attention has one step that writes the gradient of its projection', () => {
  const inputs = [input([2, 16, 96], 'bfloat16'), input([2, 16, 32], 'bfloat16')];
  const testCase = caseOf('', inputs, (projection, dy) => {
    const [tape, sideBySide] = [new s.Tape([projection]), [0, 2, 1, 3]];
    const heads = s
      .split(projection, 2, [32, 32, 32])
      .map((x) => s.transpose(s.reshape(x, [2, 16, 2, 16]), sideBySide));
    const y = s.reshape(s.transpose(s.differentiable.attention(...heads, { causal: true }), sideBySide), dy.shape);
    tape.note([y], () => false);
    return [y, ...tape.gradients([y], [dy])];
  });
  const kindsWith = (whole, policy = 'tf32') =>
    resultsOf(s.complete(s.compileGraph(graphOf(testCase), policy, s.targetWith(whole))).main.program).map(
      ({ op }) => op.kind,
    );
  expect(kindsWith(fused).filter((kind) => kind === 'attend')).toHaveLength(1);
  expect(kindsWith([...fused, 'attentionGradient']).slice(0, 2)).toEqual(['attend', 'attentionGradient']);
  expect(kindsWith([...fused, 'attentionGradient'], { deterministic: true })).not.toContain('attentionGradient');
});
