import { expect, it } from 'vitest';
import { typeCodeOf } from '../element-types.js';
import { fixed, floats, longs, noise, tensor } from '../testing/models.js';
import { expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const bools = (values, dims) => tensor('bool', values, dims);

it.for('Abs Neg Sign Reciprocal Exp Floor Ceil Round Sin Cos Tan Atan Sinh Cosh Tanh Asinh Erf'.split(' '))(
  '%s matches',
  (op) => expectOpParity(op, [floats([-2.5, -1.5, -0.3, 0.3, 0.5, 1, 2.5, 7])]),
);

it.for(['Sqrt', 'Log', 'Asin', 'Acos', 'Atanh'])('%s matches', (op) =>
  expectOpParity(op, [noise([9], { low: 0.05, high: 0.95 })]),
);

it('Acosh matches', () => expectOpParity('Acosh', [floats([1, 1.5, 20])]));

it.for(['Add', 'Sub', 'Mul', 'Div', 'Equal', 'Less', 'LessOrEqual', 'Greater', 'GreaterOrEqual', 'Max', 'Min'])(
  '%s matches, broadcasting floats and integers',
  async (op) => {
    for (const type of ['float32', 'float64', 'int32', 'int64']) {
      await expectOpParity(op, [tensor(type, [-7, 2, 3, 9], [2, 1, 2]), tensor(type, [-2, 3, 2], [3, 1])]);
    }
  },
);

it.for(['Sum', 'Mean', 'Max', 'Min'])('%s matches with one input and with three', async (op) => {
  await expectOpParity(op, [noise([2, 3])]);
  await expectOpParity(op, [noise([2, 3]), noise([3]), fixed(noise([2, 1]))]);
});

it.for(['And', 'Or', 'Xor'])('%s matches', (op) => expectOpParity(op, [bools([0, 1], [2, 1]), bools([0, 1])]));

it('Not, IsNaN and Where match', async () => {
  await expectOpParity('Not', [bools([0, 1])]);
  await expectOpParity('IsNaN', [floats([1, Number.NaN, Number.POSITIVE_INFINITY])]);
  await expectOpParity('Where', [bools([0, 1], [2, 1]), noise([3]), noise([])]);
});

it('Pow matches with any type of exponent', async () => {
  await expectOpParity('Pow', [floats([-2, 0.5, 3]), fixed(floats([2], []))]);
  await expectOpParity('Pow', [floats([-2, 0.5, 3]), longs([3, -2, 0])]);
  await expectOpParity('Pow', [tensor('int32', [2, 10, 5]), floats([3, 0.5, 2])]);
  await expectOpParity('Pow', [longs([2, -3]), tensor('int32', [40, 3])]);
});

it('Mod matches with either sign rule', async () => {
  for (const fmod of [0, 1]) await expectOpParity('Mod', [longs([-7, 7, -7, 6]), longs([3, -3, -3, 3])], { fmod });
  await expectOpParity('Mod', [floats([-7.5, 7.5]), floats([2, -2])], { fmod: 1 });
});

it.for(['bool', 'int8', 'uint16', 'int32', 'int64', 'float16', 'float64'])(
  'Cast to %s and back matches',
  async (type) => {
    await expectOpParity('Cast', [floats([0, 0.7, 1.5, 100.9])], { to: typeCodeOf(type) });
    await expectOpParity('Cast', [tensor(type, [0, 1, 100])], { to: typeCodeOf('float32') });
  },
);

it('keeps integers exact beyond the range of floats', async () => {
  const big = 2n ** 62n + 1n;
  expect(numbersOf(await runOp('Add', [longs([big]), fixed(longs([2n ** 53n + 1n]))]))).toEqual([big + 2n ** 53n + 1n]);
  expect(numbersOf(await runOp('Div', [longs([big + 4n]), longs([3])]))).toEqual([(big + 4n) / 3n]);
  expect(numbersOf(await runOp('Mul', [tensor('int32', [2 ** 24 + 1]), tensor('int32', [3])]))).toEqual([
    3 * 2 ** 24 + 3,
  ]);
});
