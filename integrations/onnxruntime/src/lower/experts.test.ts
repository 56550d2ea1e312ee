import { expect, it } from 'vitest';
import { explain } from '../index.js';
import { fixed, floats, noise, single } from '../testing/models.js';
import { AS_WRITTEN, expectOutputs, expectParity, expectPrograms, onCpu, runOp } from '../testing/sessions.js';

const [MOE, QMOE] = ['MoE@com.microsoft', 'QMoE@com.microsoft'];
const [EXPERTS, WIDTH, INNER] = [4, 32, 64];
const SWIGLU = {
  activation_type: 'swiglu',
  swiglu_fusion: 1,
  activation_alpha: 1.702,
  activation_beta: 1,
  swiglu_limit: 0.5,
};
const small = (dims, type) => noise(dims, { low: -0.25, high: 0.25, type });
const tokensOpen = { declare: (_, { dims }) => dims.with(0, 'tokens') };

/** fc1's and fc2's outputs and inputs. */
const layersOf = ({ activation_type }) => [
  [activation_type === 'swiglu' ? 2 * INNER : INNER, WIDTH],
  [WIDTH, INNER],
];

const plainWeights = (attributes) =>
  layersOf(attributes).flatMap(([rows, depth]) => [small([EXPERTS, rows, depth]), small([EXPERTS, rows])]);

/** The inputs from fc1's weights to fc2's zero points. */
function packedWeights(attributes, hasZeros, type) {
  const { expert_weight_bits: bits = 4, block_size: block } = attributes;
  const bytes = (dims) =>
    noise(dims.with(-1, Math.ceil((dims.at(-1) * bits) / 8)), { type: 'uint8', low: 0, high: 256 });
  const layers = layersOf(attributes).map(([rows, depth]) => {
    const dims = block ? [EXPERTS, rows, depth / block] : [EXPERTS, rows];
    const scales = noise(dims, { low: 0, high: 0.25 / 2 ** bits, type });
    return [bytes([EXPERTS, rows, depth]), scales, small([EXPERTS, rows], type), hasZeros && bytes(dims)];
  });
  return [...layers.flatMap((layer) => layer.slice(0, 3)), false, false, false, ...layers.map((layer) => layer[3])];
}

/** Few tokens, and then many, which take two programs between them. */
function expectMixture(op, weights, attributes, { type, last } = {}) {
  const runs = [3, 1, 23, 9].map((tokens) => {
    const perToken = (width) => noise([tokens, width], { type });
    const rest = last ? [false, last([tokens, EXPERTS])] : [];
    return single(
      op,
      [perToken(WIDTH), perToken(EXPERTS), ...weights.map((x) => x && fixed(x)), ...rest],
      { k: 2, ...attributes },
      tokensOpen,
    );
  });
  return expectPrograms(
    2,
    runs[0].model,
    runs.map(({ feeds }) => feeds),
  );
}

it.for([{}, { activation_type: 'gelu', normalize_routing_weights: 1 }, { activation_type: 'silu' }, SWIGLU])(
  'MoE matches with %j',
  (attributes) => expectMixture(MOE, plainWeights(attributes), attributes),
);

it.for([
  [{ activation_type: 'identity', expert_weight_bits: 8 }, false],
  [{}, true],
  [{ ...SWIGLU, block_size: 16 }, true],
  [{ ...SWIGLU, block_size: 16, expert_weight_bits: 2 }, false],
])('QMoE matches with %j', ([attributes, hasZeros]) =>
  expectMixture(QMOE, packedWeights(attributes, hasZeros), attributes),
);

it('QMoE matches in float16', () =>
  expectMixture(QMOE, packedWeights(SWIGLU, false, 'float16'), SWIGLU, { type: 'float16' }));

it.for([0, 1])('QMoE mixes by its router_weights, normalised %i', (normalize_routing_weights) =>
  expectMixture(
    QMOE,
    packedWeights({}, false),
    { normalize_routing_weights },
    { last: (dims) => noise(dims, { low: 0.1 }) },
  ),
);

it.for([
  ['equal scores', () => 0],
  ['one favourite', (i) => (i % EXPERTS === 1 ? 9 : Math.sin(i))],
])('routes a batch with %s, and weights in the older shape', ([, scoreAt]) => {
  const scores = floats(
    Array.from({ length: 14 * EXPERTS }, (_, i) => scoreAt(i)),
    [14, EXPERTS],
  );
  const [first, second] = [small([EXPERTS, WIDTH, INNER]), small([EXPERTS, INNER, WIDTH])].map(fixed);
  const { model, feeds } = single(MOE, [noise([2, 7, WIDTH]), scores, first, undefined, second], { k: 3 });
  return expectParity(model, feeds, { strict: true }, AS_WRITTEN);
});

it('gives for separate and for concatenated gates what the CPU provider gives for interleaved ones', async () => {
  const given = [noise([3, WIDTH]), noise([3, EXPERTS])];
  const [up, bias, ...down] = plainWeights(SWIGLU);
  /** The rows of each expert that are even, odd, or first one and then the other. */
  const rowsOf = ({ data, dims }, ...parities) => {
    const width = dims[2] ?? 1;
    const rows = Array.from({ length: EXPERTS }, (_, expert) =>
      parities.map((parity) => Array.from({ length: INNER }, (_, row) => (expert * INNER + row) * 2 + parity)),
    ).flat(2);
    return floats(
      rows.flatMap((row) => [...data.subarray(row * width, (row + 1) * width)]),
      dims.with(1, rows.length / EXPERTS),
    );
  };
  const layer = (...parities) => [up, bias].map((x) => rowsOf(x, ...parities));
  const run = async (weights, attributes) => ({ y: await runOp(MOE, [...given, ...weights.map(fixed)], attributes) });
  const attributes = { activation_type: 'swiglu', swiglu_fusion: 1 };
  const { model, feeds } = single(MOE, [...given, up, bias, ...down], attributes);
  const expected = await (await onCpu(model)).run(feeds);
  expectOutputs(await run([...layer(0, 1), ...down], { ...attributes, swiglu_fusion: 2 }), expected);
  for (const activation_type of ['swiglu', 'silu'])
    expectOutputs(await run([...layer(0), ...down, ...layer(1)], { activation_type }), expected);
});

it('leaves the sparse mixer to the CPU provider, and rejects what does not fit', async () => {
  const operands = [noise([3, WIDTH]), noise([3, EXPERTS]), ...plainWeights({}).map(fixed)];
  const { model, feeds } = single(MOE, operands, { k: 2, use_sparse_mixer: 1 });
  expect(explain(await expectParity(model, feeds, {})).nodes).toMatchObject([
    { provider: 'cpu', reason: 'it uses the sparse mixer' },
  ]);
  await expect(runOp(MOE, operands, { k: 5 })).rejects.toThrow(/5 of 4 experts cannot be chosen/);
  await expect(runOp(MOE, operands, SWIGLU)).rejects.toThrow(/fc1's weights must be \[4, ?128, ?32\]/);
});
