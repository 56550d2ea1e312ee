import { it } from 'vitest';
import { fixed, noise, tensor } from '../testing/models.js';
import { expectOpParity } from '../testing/sessions.js';

const ints = (values, dims) => tensor('int32', values, dims);
const self = (width = 24) => [noise([2, 3, 6]), fixed(noise([6, width])), fixed(noise([width]))];
const apart = () => [noise([2, 3, 8]), noise([2, 3, 8]), noise([2, 3, 12])];
const SELF = 'Attention@com.microsoft';
const MULTI = 'MultiHeadAttention@com.microsoft';

it.for([
  ['nothing', undefined],
  ['lengths', ints([2, 3])],
  ['a flag for each key', ints([1, 1, 0, 0, 1, 1], [2, 3])],
  ['a flag for each pair', ints([1, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1, 1, 0, 0, 1, 1, 0, 1], [2, 3, 3])],
])('both match when masked by %s', async ([, mask]) => {
  await expectOpParity(SELF, [...self(), mask], { num_heads: 2 });
  await expectOpParity(MULTI, [...apart(), noise([28]), mask], { num_heads: 2, scale: 0.3 });
});

it('Attention takes ends and starts, widths of its own, and a bias', async () => {
  await expectOpParity(SELF, [...self(), ints([3, 2, 1, 0])], { num_heads: 2 });
  const operands = [...self(28), undefined, undefined, noise([1, 2, 3, 3])];
  await expectOpParity(SELF, operands, { num_heads: 2, qkv_hidden_sizes: [8, 8, 12] });
});

it('a row that is all padding attends to it, as on the CPU provider', () =>
  expectOpParity(SELF, [...self(), ints([0, 0, 0, 1, 1, 0], [2, 3])], { num_heads: 2, mask_filter_value: -30 }));

it('both extend a cache', async () => {
  const attributes = { num_heads: 2, unidirectional: 1 };
  await expectOpParity(SELF, [...self(), undefined, noise([2, 2, 2, 5, 4])], attributes, { outputs: ['y', 'cache'] });
  const operands = [...apart().with(2, noise([2, 3, 8])), undefined, undefined, noise([2, 1, 3, 8])];
  const past = [noise([2, 2, 5, 4]), noise([2, 2, 5, 4])];
  await expectOpParity(MULTI, [...operands, ...past], attributes, { outputs: ['y', 'k', 'v'] });
});

it("MultiHeadAttention takes an encoder's cached keys and values", () =>
  expectOpParity(MULTI, [noise([2, 3, 8]), noise([2, 2, 5, 4]), noise([2, 2, 5, 4]), noise([24])], { num_heads: 2 }));

it('both take the lengths of a packed batch', async () => {
  const mask = ints([3, 2, 0, 3, 6, 0, 3, 6]);
  await expectOpParity(SELF, [...self(), mask], { num_heads: 2 });
  await expectOpParity(MULTI, [...apart(), undefined, mask], { num_heads: 2 });
});

it.for([
  [2, 5],
  [5, 2],
  [1, 4],
])('MultiHeadAttention is unidirectional from %i queries to %i keys', async ([queries, keys]) => {
  const operands = [noise([2, queries, 8]), noise([2, keys, 8]), noise([2, keys, 8])];
  const attributes = { num_heads: 2, unidirectional: 1 };
  await expectOpParity(MULTI, operands, attributes);
  const past = [undefined, undefined, undefined, noise([2, 2, 3, 4]), noise([2, 2, 3, 4])];
  await expectOpParity(MULTI, [...operands, ...past], attributes, { outputs: ['y', 'k', 'v'] });
});
