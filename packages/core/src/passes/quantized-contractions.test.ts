import { evaluate, ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { caseOf, checkCase, dataOf, graphOf, input, runCompiled, weight } from '../../../cpu/src/testing/cases.js';
import { BYTE_CASES, dequantized, FLOAT8_CASES, quantized } from '../../../cpu/src/testing/joined-cases.js';
import * as s from '../index.js';

const programOf = (testCase, precision = 'tf32', target = s.DEFAULT_TARGET) =>
  s.complete(s.compileGraph(graphOf(testCase), precision, target)).main.program;
const contractionsOf = (...given) =>
  programOf(...given).steps.flatMap(({ body }) => s.contractionIn(s.inflate(body)) ?? []);
const typesOf = (...given) => contractionsOf(...given).map(({ inputs }) => inputs[0].dtype);

test.each([...BYTE_CASES, ...FLOAT8_CASES])(
  '$name is multiplied in 8 bits, and its sums never reach memory',
  (testCase) => {
    for (const precision of ['tf32', 'fp16']) {
      const contractions = contractionsOf(testCase, precision);
      expect(contractions.length > 0 && contractions.every(s.isByteContraction)).toBe(true);
      const results = programOf(testCase, precision).steps.flatMap(({ body }) => s.inflate(body).outputs);
      expect(results.filter(s.isByteContraction)).toEqual([]);
    }
    checkCase(new ReferenceDevice(), testCase, { precision: 'tf32' });
  },
);

test('a residual block is a step for each convolution, and pooling stays in bytes', () => {
  const opsOf = (testCase) => programOf(testCase).steps.map(({ body }) => s.describeStep(body).ops);
  expect(opsOf(BYTE_CASES[0])).toEqual(['conv+cast+mul+add+round', 'conv+cast+mul+add+round+maximum']);
  expect(opsOf(BYTE_CASES[1])).toEqual(['pad+transpose', 'conv+cast+mul+add+round', 'unfold+max']);
});

test('with any scales, a layer is within one step, and nearly always exact', () => {
  const inputs = [
    input([4, 12, 12, 16], 'int8'),
    weight([32, 3, 3, 16], 'int8'),
    weight([32, 1, 1, 1], 'float32', { from: 0.001, to: 0.002 }),
  ];
  const testCase = caseOf('', inputs, (x, w, scale) =>
    quantized(
      s.relu(
        s.conv(dequantized(x, 0.0217, -77), dequantized(w, scale), {
          pads: [
            [1, 1],
            [1, 1],
          ],
        }),
      ),
      0.0313,
      -101,
    ),
  );
  const [graph, data] = [graphOf(testCase), dataOf(testCase)];
  const [[actual], [expected]] = [runCompiled(new ReferenceDevice(), graph, data), evaluate(graph, data)];
  const differences = Array.from(actual, (x, i) => Math.abs(x - expected[i]));
  expect(new Set(expected).size).toBeGreaterThan(100);
  expect(Math.max(...differences)).toBeLessThanOrEqual(1);
  expect(differences.filter(Boolean).length).toBeLessThan(actual.length / 1000);
});

test('projections of one input are still merged', () => {
  const matrix = [weight([32, 16], 'int8'), weight([16], 'float32', [0.5, 2])];
  const testCase = caseOf('', [input([6, 32], 'int8'), ...matrix, ...matrix], (x, a, aScale, b, bScale) =>
    s.mul(s.matmul(dequantized(x, 0.5), dequantized(a, aScale)), s.matmul(dequantized(x, 0.5), dequantized(b, bScale))),
  );
  expect(contractionsOf(testCase).map(({ inputs }) => inputs[1].dtype + s.show(inputs[1].shape))).toEqual([
    'int8[1,32,32]',
  ]);
  checkCase(new ReferenceDevice(), testCase);
});

test.each([
  ['a scale varies along the sum', [4, 8], [8, 4], (x, w, scale) => s.matmul(dequantized(x, scale), dequantized(w, 2))],
  ['one operand is floats', [4, 8], [8, 4], (x, w) => s.matmul(s.exp(dequantized(x, 0.01)), dequantized(w, 2))],
  [
    'the sums could overflow',
    [1, 40000],
    [40000, 1],
    (x, w) => s.matmul(dequantized(x, 1, -128), dequantized(w, 1, -128)),
  ],
  ['the filters are asymmetric', [1, 5, 8], [4, 3, 8], (x, w) => s.conv(dequantized(x, 1), dequantized(w, 1, 3))],
  [
    'the filters are grouped',
    [1, 5, 8],
    [4, 3, 4],
    (x, w) => s.conv(dequantized(x, 1), dequantized(w, 1), { groups: 2 }),
  ],
])('it stays in floats if %s', (_, left, right, build) => {
  const testCase = caseOf('', [input(left, 'int8'), weight(right, 'int8'), weight([8])], build);
  expect(typesOf(testCase, 'fp32')).toEqual(['float32']);
  checkCase(new ReferenceDevice(), testCase);
});

test('FP8 needs its Tensor Cores, and a precision that allows them', () => {
  for (const testCase of FLOAT8_CASES) {
    expect(typesOf(testCase, 'fp32')).toEqual(['float32']);
    expect(typesOf(testCase, 'tf32', { ...s.DEFAULT_TARGET, float8: false })).toEqual(['float32']);
  }
});
