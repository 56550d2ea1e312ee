import { expect, it } from 'vitest';
import { floats, longs, model, node, noise, tensor } from '../testing/models.js';
import { expectOpParity, expectParity, numbersOf, runOp } from '../testing/sessions.js';

const operands = () => [noise([2, 4, 3, 8]), noise([2, 2, 5, 8]), noise([2, 2, 5, 6])];
const OPSET = { opset: 24 };

it.for([{}, { is_causal: 1 }, { scale: 0.9, softcap: 0.5 }])('Attention matches with %j', async (attributes) => {
  await expectOpParity('Attention', operands(), attributes, OPSET);
  await expectOpParity('Attention', [...operands(), noise([3, 5])], attributes, OPSET);
  const flat = [noise([2, 3, 32]), noise([2, 5, 16]), noise([2, 5, 12])];
  await expectOpParity('Attention', flat, { ...attributes, q_num_heads: 4, kv_num_heads: 2 }, OPSET);
});

it.for([0, 1, 2, 3])('gives its cache, and the scores of mode %i', (mode) => {
  const given = [...operands(), noise([2, 1, 3, 7]), noise([2, 2, 2, 8]), noise([2, 2, 2, 6])];
  const outputs = ['y', 'keys', 'values', 'scores'];
  return expectOpParity('Attention', given, { qk_matmul_output_mode: mode, softcap: 2 }, { ...OPSET, outputs });
});

it('lines the causal mask up behind a cache', () => {
  const given = [noise([1, 2, 3, 4]), noise([1, 2, 3, 4]), noise([1, 2, 3, 4]), undefined];
  const past = [noise([1, 2, 4, 4]), noise([1, 2, 4, 4])];
  return expectOpParity('Attention', [...given, ...past], { is_causal: 1 }, { ...OPSET, outputs: ['y', 'k', 'v'] });
});

it.for([0, 1])('hides the keys beyond nonpad_kv_seqlen, with is_causal %i', (causal) =>
  expectOpParity(
    'Attention',
    [...operands(), undefined, undefined, undefined, longs([4, 5])],
    { is_causal: causal },
    OPSET,
  ),
);

const LOWEST = -3.4028234663852886e38;
const zeros = floats([0, 0], [1, 1, 2, 1]);
const values = floats([2, 4], [1, 1, 2, 1]);

it.for([
  ['false', tensor('bool', [0, 0, 1, 0], [2, 2]), 0],
  ['−Infinity', floats([-Infinity, -Infinity, 0, -Infinity], [2, 2]), 0],
  ['the lowest float', floats([LOWEST, LOWEST, 0, LOWEST], [2, 2]), 3],
])("gives the specification's result for a row that is wholly masked by %s", async ([, mask, row]) => {
  expect(numbersOf(await runOp('Attention', [zeros, zeros, values, mask], {}, OPSET))).toEqual([row, 2]);
});

it.for([-Infinity, LOWEST])('leaves a row that is masked by %f as an unfused graph has it', (fill) => {
  const feeds = { q: noise([1, 1, 2, 4]), k: noise([1, 1, 4, 2]), v: values, mask: floats([fill, fill, 0, 0], [2, 2]) };
  const nodes = [
    node('MatMul', ['q', 'k'], 'scores'),
    node('Add', ['scores', 'mask'], 'masked'),
    node('Softmax', 'masked', 'weights'),
    node('MatMul', ['weights', 'v'], 'y'),
  ];
  return expectParity(model({ inputs: feeds, nodes }), feeds);
});
