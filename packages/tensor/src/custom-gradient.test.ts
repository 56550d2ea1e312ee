import { expect, test } from 'vitest';
import * as sn from './index.js';
import { expectClose, list, noise } from './testing/values.js';

const t = sn.tensor;

test('the backward function takes the place of the ops, lazily and compiled', () => {
  const rounded = sn.customGradient(
    (x) => x.round(),
    (dy) => [dy],
  );
  const f = sn.valueAndGrad((x) => rounded(x).square().sum());
  for (const each of [f, sn.compile(f)]) expect(each(t([1.2, 2.7])).map(list)).toEqual([[10], [2, 6]]);
  expect(list(rounded(t(0.6)))).toEqual([1]);
});

test('arguments and results may be nested, and an unused result has zeros', () => {
  const f = sn.customGradient(
    ({ a, b }, power) => ({ y: a.mul(b), kept: a.pow(power), count: a.argmax() }),
    (dy, [{ b }, power], { kept }) => [{ a: dy.y.mul(kept).mul(b).mul(power).add(dy.kept) }],
  );
  const { a, b } = sn.grad((given) => f(given, 2).y.sum())({ a: t([3]), b: t([5]) });
  expect([list(a), list(b)]).toEqual([[90], [0]]);
});

test('what it closes over gets the gradient of its ops', () => {
  const layer = new sn.nn.Linear(2, 1);
  const reversed = sn.customGradient(
    (x) => layer.forward(x),
    (dy) => [dy.matmul(layer.weight).neg()],
  );
  const gradientsOf = (f) => sn.grad(([, x]) => f(x).sum())([layer, t([[2, 3]])]);
  const [custom, ordinary] = [reversed, (x) => layer.forward(x)].map(gradientsOf);
  expectClose(custom[0].weight, [2, 3]);
  expectClose(custom[1], ordinary[1].neg());
});

test('the backward function is differentiated for a second derivative', () => {
  const exp = sn.customGradient(
    (x) => x.exp().stopGradient(),
    (dy, _, y) => [dy.mul(y)],
  );
  const x = noise([3]);
  expectClose(
    sn.grad((y) =>
      sn
        .grad((z) => exp(z).sum())(y)
        .sum(),
    )(x),
    x.exp(),
  );
});

test.each([
  [(dy) => dy, 'backward must give an array with a gradient for each of 1 arguments, not a Tensor'],
  [(dy) => [dy, dy], 'for each of 1 arguments, not 2'],
  [(dy) => [dy.sum()], 'the gradient of argument 0 must have the shape [2], not be float32[]'],
  [() => [1], 'not be a number'],
])('%s is no gradient', (backward, message) => {
  expect(() => sn.grad((x) => sn.customGradient(sn.exp, backward)(x).sum())(t([1, 2]))).toThrow(message);
});

test('vjp weighs nested results by their cotangents', () => {
  const f = ({ x, w }) => ({ y: x.mul(w), others: [x.sin(), x.square()] });
  const pull = (x, w, dy) => sn.vjp(f, { x, w }, { y: dy, others: [undefined, dy] });
  for (const each of [pull, sn.compile(pull)]) {
    const [{ y }, { x, w }] = each(t([1, 2]), t(3), t([10, 100]));
    expect([y, x, w].map(list)).toEqual([[3, 6], [50, 700], [210]]);
  }
  expect(() => sn.vjp(sn.exp, t([1, 2]), t([1]))).toThrow(
    'the cotangent is for floats of the shape [1], but the result is float32[2]',
  );
  expect(() => sn.vjp(sn.exp, t([1, 2]), 1)).toThrow('must hold a tensor');
});
