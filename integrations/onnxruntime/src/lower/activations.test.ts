import { it } from 'vitest';
import { fixed, floats, model, node, noise, tensor } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, onSinter, runOp } from '../testing/sessions.js';

const spread = () => floats([-90, -8, -3, -1, -0.25, 0, 0.25, 1, 2.5, 3, 8, 90]);

it.for([
  ['Relu', {}],
  ['LeakyRelu', {}],
  ['LeakyRelu', { alpha: 0.3 }],
  ['ThresholdedRelu', { alpha: 2.5 }],
  ['Elu', { alpha: 2 }],
  ['Celu', { alpha: 2 }],
  ['Selu', {}],
  ['Sigmoid', {}],
  ['HardSigmoid', {}],
  ['HardSigmoid', { alpha: 0.5, beta: 0.6 }],
  ['HardSwish', {}],
  ['Swish', { alpha: 1.5 }],
  ['Softplus', {}],
  ['Softsign', {}],
  ['Mish', {}],
  ['Gelu', {}],
  ['Gelu', { approximate: 'tanh' }],
])('%s matches with %j', ([op, attributes]) =>
  expectOpParity(op, [spread()], attributes, { opset: op === 'Swish' ? 24 : 21 }),
);

it('PRelu matches', () => expectOpParity('PRelu', [noise([2, 3, 4, 4]), fixed(noise([3, 1, 1]))]));

it('Clip matches, with bounds as inputs or attributes', async () => {
  const [low, high] = [floats([0], []), floats([6], [])];
  for (const bounds of [[], [low], [undefined, high], [fixed(low), fixed(high)], [high, low]]) {
    await expectOpParity('Clip', [spread(), ...bounds]);
  }
  await expectOpParity('Clip', [spread()], { min: -1, max: 2 }, { opset: 10 });
  await expectOpParity('Clip', [tensor('int32', [-5, 2 ** 30 + 1]), tensor('int32', [-2], [])]);
});

it('rounds a float16 activation once', async () => {
  expectNumbers(numbersOf(await runOp('Gelu', [tensor('float16', [-3])])), [-0.00404969], 2e-6);
});

it.for([
  ['none', [-0.00404969, 0.84134475]],
  ['tanh', [-0.00363739, 0.84119199]],
])('keeps the %s GELU after MatMul and Add', async ([approximate, expected]) => {
  const feeds = { x: floats([-4, 0], [1, 2]) };
  const constants = { w: floats([1, 0, 0, 1], [2, 2]), b: floats([1, 1]) };
  const nodes = [
    node('MatMul', ['x', 'w'], 'p'),
    node('Add', ['p', 'b'], 's'),
    node('Gelu', 's', 'y', { approximate }),
  ];
  const session = await onSinter(model({ inputs: feeds, constants, nodes }), { strict: true });
  expectNumbers(numbersOf((await session.run(feeds)).y), expected, 1e-6);
});
