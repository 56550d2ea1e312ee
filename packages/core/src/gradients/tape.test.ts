// Rules that the tensor API's comparison with PyTorch does not reach, against finite differences.

import { evaluate } from '@sinter/cpu';
import { expect, test } from 'vitest';
import * as s from '../index.js';
import { decomposeFused } from '../passes/decompose-fused.js';

const rows = (...indices) =>
  s.concat(
    indices.map((index) => s.full([1], index, 'int32')),
    0,
  );
const fused = (op, inputs, shape) => new s.Value(op, inputs, shape, 'float64');
const withEpilogue = (contraction, terms, clamp) =>
  fused(
    { ...contraction.op, epilogue: { bias: true, residual: true, clamp } },
    [...contraction.inputs, ...terms],
    contraction.shape,
  );

const CASES = [
  ['asinh, acosh and atanh', '5', (x) => s.add(s.mul(s.asinh(x), s.acosh(s.add(x, 3))), s.atanh(s.div(x, 3)))],
  ['a slice with a negative step', '2,7', (x) => s.slice(x, [1, 5], [2, 3], [-1, -2])],
  ['a gather whose indices are clamped', '3,2', (x) => s.gather(x, rows(-4, 1, 9), 0)],
  ['fold', '1,3,2,2', (x) => s.fold(x, [5], { strides: [2], pads: [[1, 0]] })],
  ...['max', 'min'].map((combiner) => [`a running ${combiner}`, '4,3', (x) => s.scan(combiner, x, 0)]),
  ...['sum', 'prod', 'max', 'min'].map((combiner) => [
    `a scatter by ${combiner}, with rows that are dropped`,
    '3,2 5,2',
    (base, updates) => s.scatter(combiner, base, rows(0, 2, 0, 7, -1), updates),
  ]),
  [
    'a contraction with an epilogue',
    '1,3,4 1,4,2 2 1,3,2',
    (a, b, ...terms) => withEpilogue(s.batchedMatmul(s.mul(a, 4), b), terms, 'relu6'),
  ],
  [
    'a convolution with an epilogue',
    '1,4,2 3,2,2 3 1,3,3',
    (x, filter, ...terms) => withEpilogue(s.conv(x, filter), terms, 'relu'),
  ],
  [
    'a call, of which one result is unused',
    '3 3',
    (a, b) => s.mul(...s.call('three', [a, b, a], ([x, y, z]) => [s.mul(x, s.exp(z)), y, s.sin(y)]).slice(0, 2)),
  ],
  ['the lstm primitive', '2,1,1 12 1,1 1,1', (...inputs) => fused({ kind: 'lstm', math: 'exact' }, inputs, [3, 1, 1])],
  [
    'scores and attend',
    '1,2,3 1,4,3 1,4,2',
    (q, k, v) =>
      fused(
        { kind: 'attend', zeroRows: 'none', extras: [] },
        [fused({ kind: 'scores' }, [q, k], [1, 2, 4]), v],
        [1, 2, 1, 2],
      ),
  ],
];

function compute(parameters, outputs, data) {
  const simple = (value) => (['lstm', 'scores', 'attend'].includes(value.op.kind) ? decomposeFused(value) : value);
  return evaluate(s.rewrite(s.inlineCalls({ parameters, outputs }), simple), data);
}

test.each(CASES)('the gradient of %s', (_, shapes, build) => {
  const inputs = shapes
    .split(' ')
    .map((sizes) => s.parameter({ shape: sizes.split(',').map(Number), dtype: 'float64' }));
  const data = inputs.map(({ size }, k) =>
    Float64Array.from({ length: size }, (_, i) => 1.5 * Math.sin(7 * i + 3 * k + 1)),
  );
  const y = build(...inputs);
  const total = s.sum(s.mul(y, s.reshape(s.cos(s.cast(s.iota(y.size), 'float64')), y.shape)));
  const tape = new s.Tape(inputs);
  tape.note([total], () => false);
  const gradients = compute(inputs, tape.gradients([total], [s.literal(1, 'float64')]), data);

  const step = 1e-6;
  for (const [k, elements] of data.entries()) {
    const moved = (i, by) => compute(inputs, [total], data.with(k, elements.with(i, elements[i] + by)))[0][0];
    const slopes = Array.from(elements, (_, i) => (moved(i, step) - moved(i, -step)) / (2 * step));
    expect(slopes.some((slope) => slope !== 0)).toBe(true);
    expect([...gradients[k]]).toEqual(slopes.map((slope) => expect.closeTo(slope, 6)));
  }
});
