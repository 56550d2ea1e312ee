import { expect, it } from 'vitest';
import { fixed, floats, noise, single, tensor } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, onCpu, onSinter } from '../testing/sessions.js';

const OP = 'DynamicQuantizeLSTM@com.microsoft';
const OUTPUTS = { outputs: ['y', 'hidden', 'carry'] };
const ATTRIBUTES = { hidden_size: 4, direction: 'bidirectional' };

/** The weights have 7 bits, since the CPU provider's sums of 8 may saturate on processors without VNNI. */
function operandsFor(steps, type, byGate, lengths) {
  const zero = type === 'uint8' ? 64 : 0;
  const weights = (inputs) => fixed(noise([2, inputs, 16], { type, low: zero - 60, high: zero + 60 }));
  const dims = byGate ? [2, 16] : [2];
  const scaling = () => [
    fixed(noise(dims, { low: 0.004, high: 0.008 })),
    fixed(noise(dims, { type, low: zero, high: zero })),
  ];
  const [bias, carry, peepholes] = [fixed(noise([2, 32])), noise([2, 3, 4]), lengths && fixed(noise([2, 12]))];
  return [
    noise([steps, 3, 5]),
    weights(5),
    weights(4),
    bias,
    lengths,
    undefined,
    carry,
    peepholes,
    ...scaling(),
    ...scaling(),
  ];
}

it.for([
  ['uint8', false],
  ['int8', true],
])('matches on a first step, where no hidden state is rounded, with %s weights', ([type, byGate]) =>
  expectOpParity(OP, operandsFor(1, type, byGate), ATTRIBUTES, OUTPUTS),
);

it.for([
  ['whole sequences', undefined],
  ['peepholes and lengths', tensor('int32', [9, 2, 5])],
])("is within the hidden state's rounding for %s", async ([, lengths]) => {
  const { model, feeds } = single(OP, operandsFor(9, 'int8', true, lengths), ATTRIBUTES, OUTPUTS);
  const [actual, expected] = [
    await (await onSinter(model, { strict: true })).run(feeds),
    await (await onCpu(model)).run(feeds),
  ];
  // That is half of one of 255 steps, which span 2 at most.
  for (const name of OUTPUTS.outputs) expectNumbers(numbersOf(actual[name]), numbersOf(expected[name]), 1 / 255);
});

it('rejects scales of another shape', async () => {
  const { model, feeds } = single(
    OP,
    operandsFor(2, 'int8', false).with(8, fixed(floats([1, 2, 3]))),
    ATTRIBUTES,
    OUTPUTS,
  );
  await expect((await onSinter(model, { strict: true })).run(feeds)).rejects.toThrow(
    /a scale or zero point must be \[2\] or/,
  );
});
