import { expect, it } from 'vitest';
import { floats, noise, tensor } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const GATES = { LSTM: 4, GRU: 3, RNN: 1 };

function operands(op, lengths) {
  const width = GATES[op] * 2;
  const weights = [noise([2, width, 5]), noise([2, width, 2]), noise([2, 2 * width])];
  return [noise([4, 3, 5]), ...weights, tensor('int32', lengths), noise([2, 3, 2])];
}

const BOTH_WAYS = { direction: 'bidirectional', hidden_size: 2 };
const SQUASHES = ['HardSigmoid', 'LeakyRelu', 'Softsign', 'Sigmoid', 'ScaledTanh', 'Tanh'];

it.for([
  ['LSTM', {}],
  ['LSTM', { clip: 0.4, input_forget: 1 }, [noise([2, 3, 2]), noise([2, 6])]],
  ['LSTM', { activations: SQUASHES, activation_alpha: [0.3, 0.1, 2], activation_beta: [0.4, 0.7] }],
  ['GRU', {}],
  ['GRU', { linear_before_reset: 1 }],
  ['GRU', { clip: 0.4 }],
  ['RNN', { activations: ['Relu', 'Elu'], activation_alpha: [0.5] }],
])('%s matches in both directions, on sequences of several lengths: %j', ([op, attributes, more = []]) => {
  const outputs = op === 'LSTM' ? ['y', 'hidden', 'carry'] : ['y', 'hidden'];
  return expectOpParity(op, [...operands(op, [4, 0, 2]), ...more], { ...BOTH_WAYS, ...attributes }, { outputs });
});

it.for([
  [0, 0.380797],
  [1, 0.231059],
])("keeps GRU's two equations apart: linear_before_reset %i", async ([form, expected]) => {
  const weights = floats([0, 0, 0], [1, 3, 1]);
  const inputs = [floats([0], [1, 1, 1]), weights, weights, floats([0, 0, 0, 0, 0, 1], [1, 6])];
  expectNumbers(numbersOf(await runOp('GRU', inputs, { hidden_size: 1, linear_before_reset: form })), [expected], 1e-6);
});

it.for([
  ['HardSigmoid', 0.630149],
  ['Sigmoid', 0.608283],
])('gates an LSTM with %s', async ([gate, expected]) => {
  const weights = floats([1, 1, 1, 1], [1, 4, 1]);
  const attributes = { hidden_size: 1, activations: [gate, 'Tanh', 'Tanh'] };
  expectNumbers(
    numbersOf(await runOp('LSTM', [floats([2], [1, 1, 1]), weights, weights], attributes)),
    [expected],
    1e-6,
  );
});

it('rejects a length beyond the sequence', async () => {
  await expect(runOp('RNN', operands('RNN', [4, 5, 2]), BOTH_WAYS)).rejects.toThrow(
    /sequence_lens must be from 0 to 4/,
  );
});
