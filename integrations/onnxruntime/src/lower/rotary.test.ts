import { expect, it } from 'vitest';
import { longs, noise } from '../testing/models.js';
import { expectOpParity, runOp } from '../testing/sessions.js';

const positions = longs([0, 4, 2, 9, 1, 1], [2, 3]);

it.for([
  [[2, 4, 3, 8], 4, {}],
  [[2, 4, 3, 8], 4, { interleaved: 1 }],
  [[2, 3, 32], 2, { num_heads: 4, rotary_embedding_dim: 4 }],
  [[2, 3, 32], 3, { num_heads: 4, rotary_embedding_dim: 6, interleaved: 1 }],
])('both forms match on %j with %i pairs, %j', async ([dims, pairs, attributes]) => {
  const [x, cos, sin] = [noise(dims), noise([10, pairs]), noise([10, pairs])];
  await expectOpParity('RotaryEmbedding', [x, cos, sin, positions], attributes, { opset: 23 });
  await expectOpParity('RotaryEmbedding', [x, noise([2, 3, pairs]), noise([2, 3, pairs])], attributes, { opset: 23 });
  for (const ids of [positions, longs([5])]) {
    await expectOpParity('RotaryEmbedding@com.microsoft', [x, ids, cos, sin], attributes);
  }
});

it('takes the size of a head from the tables', () =>
  expectOpParity('RotaryEmbedding@com.microsoft', [noise([2, 3, 32]), positions, noise([10, 4]), noise([10, 4])]));

it('rejects a position beyond the tables', async () => {
  const operands = [noise([2, 1, 3, 8]), noise([9, 4]), noise([9, 4]), positions];
  await expect(runOp('RotaryEmbedding', operands, {}, { opset: 23 })).rejects.toThrow(/out of range/);
});

it('reads tables that are wider than the pairs as the CPU provider does', () => {
  const operands = [noise([2, 3, 32]), positions, noise([10, 4]), noise([10, 4])];
  return expectOpParity('RotaryEmbedding@com.microsoft', operands, { num_heads: 4, rotary_embedding_dim: 4 });
});
