import { describe, expect, it } from 'vitest';
import { fixed, longs, noise, tensor } from '../testing/models.js';
import { expectOpParity, runOp } from '../testing/sessions.js';

const OP = 'GroupQueryAttention@com.microsoft';
const HEADS = { num_heads: 4, kv_num_heads: 2 };
const OUTPUTS = { outputs: ['y', 'keys', 'values'] };
const tables = () => [fixed(noise([16, 8])), fixed(noise([16, 8]))];

/** `totals` has each sequence's length, its new tokens included. */
function operandsFor({ length, past, totals, packed = false }) {
  const batch = totals.length;
  const fresh = (packed ? [128, 0, 0] : [64, 32, 32]).map((width) =>
    width ? noise([batch, length, width]) : undefined,
  );
  const lastKeys = totals.map((total) => total - 1);
  const cache = [noise([batch, 2, past, 16]), noise([batch, 2, past, 16])];
  return [...fresh, ...cache, tensor('int32', lastKeys), tensor('int32', [Math.max(...totals)], [])];
}

describe.for([
  ['a prompt', { length: 5, past: 0, totals: [5, 5] }],
  ['a token', { length: 1, past: 6, totals: [7, 7] }],
  ['a token for sequences of two lengths', { length: 1, past: 6, totals: [4, 7] }],
  ['a later prompt, packed', { length: 3, past: 4, totals: [7], packed: true }],
  ['a token in a cache with room to spare', { length: 1, past: 12, totals: [5] }],
])('%s', ([, shape]) => {
  it.for([{}, { local_window_size: 3 }, { softcap: 0.5, scale: 0.7 }, { smooth_softmax: 1 }])(
    'matches with %j',
    (attributes) => expectOpParity(OP, operandsFor(shape), { ...HEADS, ...attributes }, OUTPUTS),
  );

  it.for([0, 1])('matches with a rotary embedding, interleaved %i', (interleaved) => {
    const attributes = { ...HEADS, do_rotary: 1, rotary_interleaved: interleaved };
    return expectOpParity(OP, [...operandsFor(shape), ...tables()], attributes, OUTPUTS);
  });

  it('matches with a bias and sinks', () => {
    const bias = noise([shape.totals.length, 1, shape.length, Math.max(...shape.totals)]);
    return expectOpParity(
      OP,
      [...operandsFor(shape), undefined, undefined, undefined, bias, noise([4])],
      HEADS,
      OUTPUTS,
    );
  });
});

it('rejects a length beyond the cache', () =>
  expect(runOp(OP, operandsFor({ length: 1, past: 2, totals: [7] }), HEADS, OUTPUTS)).rejects.toThrow(
    /seqlens_k must leave 0 to 2 keys/,
  ));

it.for([
  ['a first prompt, which counts on from the first', { length: 4, past: 0, totals: [4, 4] }, [1, 1, 0, 1, 0, 1, 2, 3]],
  ['a token', { length: 1, past: 6, totals: [4, 7] }, [9, 2]],
  ['a later prompt', { length: 3, past: 4, totals: [7] }, [5, 2, 9]],
])('matches with position ids for %s', ([, shape, ids]) => {
  const operands = [...operandsFor(shape), ...tables(), longs(ids, [shape.totals.length, shape.length])];
  return expectOpParity(OP, operands, { ...HEADS, do_rotary: 1 }, OUTPUTS);
});

it.for([
  ['a token', { length: 1, past: 7, totals: [4, 7] }],
  ['a first prompt, padded', { length: 5, past: 5, totals: [5, 3] }],
  ['a later prompt, with room to spare', { length: 2, past: 9, totals: [6] }],
])("reads another layer's cache for %s", async ([, shape]) => {
  const none = noise([shape.totals.length, 0, 32]);
  const operands = operandsFor(shape).toSpliced(1, 2, none, none);
  await expectOpParity(OP, operands, { ...HEADS, local_window_size: 3 }, OUTPUTS);
  await expectOpParity(OP, [...operands, ...tables()], { ...HEADS, do_rotary: 1 }, OUTPUTS);
});
