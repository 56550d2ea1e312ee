// Faults of other GPU back ends that span several operators. Those of one operator are tested beside its rule.

import { describe, expect, it } from 'vitest';
import { warmup } from '../index.js';
import { floats, longs, model, node, noise, single, tensor } from '../testing/models.js';
import { AS_WRITTEN, expectOpParity, expectOutputs, expectParity, numbersOf, onSinter } from '../testing/sessions.js';

it.for(['float32', 'float16'])('multiplies %s operands that begin a few elements into their buffers', async (type) => {
  const shapes = { a: [64, 64], b: [64, 64], c: [64] };
  const whole = Object.fromEntries(Object.keys(shapes).map((name) => [name, noise([64 * 64 + 4], { type })]));
  const product = [node('MatMul', ['x_a', 'x_b'], 'product'), node('Add', ['product', 'x_c'], 'y')];
  for (const offset of [1, 2, 4]) {
    const [constants, nodes, copies] = [{ start: longs([offset]) }, [], {}];
    for (const [name, shape] of Object.entries(shapes)) {
      const end = offset + shape.reduce((a, b) => a * b);
      Object.assign(constants, { [`end_${name}`]: longs([end]), [`shape_${name}`]: longs(shape) });
      nodes.push(node('Slice', [name, 'start', `end_${name}`], `cut_${name}`));
      nodes.push(node('Reshape', [`cut_${name}`, `shape_${name}`], `x_${name}`));
      copies[`x_${name}`] = tensor(type, numbersOf(whole[name]).slice(offset, end), shape);
    }
    const views = await onSinter(model({ inputs: whole, constants, nodes: [...nodes, ...product] }), { strict: true });
    const fresh = await onSinter(model({ inputs: copies, nodes: product }), { strict: true });
    expectOutputs(await views.run(whole), await fresh.run(copies));
  }
});

describe('an attention row that is fully masked gives what the unfused graph does', () => {
  const attention = (masking, mask, constants = {}) => {
    const feeds = { q: noise([1, 2, 2, 8]), k: noise([1, 2, 3, 8]), v: noise([1, 2, 3, 8]), mask };
    const nodes = [
      node('Transpose', 'k', 'keys', { perm: [0, 1, 3, 2] }),
      node('MatMul', ['q', 'keys'], 'scores'),
      masking,
      node('Softmax', 'masked', 'weights'),
      node('MatMul', ['weights', 'v'], 'y'),
    ];
    return expectParity(model({ inputs: feeds, constants, nodes }), feeds, { strict: true }, AS_WRITTEN);
  };

  it.for([-Infinity, -3.4028234663852886e38])('by adding %d', (low) =>
    attention(node('Add', ['scores', 'mask'], 'masked'), floats([low, low, low, 0, 0, low], [2, 3])),
  );

  it('by false', () =>
    attention(node('Where', ['mask', 'scores', 'low'], 'masked'), tensor('bool', [0, 0, 0, 1, 1, 0], [2, 3]), {
      low: floats([-Infinity], []),
    }));
});

it('tells apart programs that differ only in an attribute, a dtype or the elements of an input', async () => {
  const cases = ['float32', 'float64'].flatMap((type) =>
    [0, 1].map((transB) => ['Gemm', [noise([4, 4], { type }), noise([4, 4], { type })], { transB }]),
  );
  for (const operands of [...cases, ...cases.toReversed()]) await expectOpParity(...operands);
  const { model, feeds } = single('CumSum', [noise([3, 3]), longs([0], [])]);
  await expectParity(model, [feeds, { ...feeds, x1: longs([1], []) }, feeds]);
});

it.for([
  ['a bias along the rows', ['product', 'column'], ['y']],
  ['the bias first', ['row', 'product'], ['y']],
  ['a bias that enlarges the product', ['product', 'stack'], ['y']],
  ['a second user of the product', ['product', 'row'], ['y', 'product']],
  ['a second user of the sum', ['product', 'row'], ['y', 'sum']],
])('does not mistake %s for an epilogue', async ([, terms, outputs]) => {
  const feeds = { x: noise([4, 4]) };
  const constants = { w: noise([4, 4]), row: noise([4]), column: noise([4, 1]), stack: noise([2, 1, 4]) };
  const nodes = [node('MatMul', ['x', 'w'], 'product'), node('Add', terms, 'sum'), node('Relu', 'sum', 'y')];
  await expectParity(model({ inputs: feeds, constants, nodes, outputs }), feeds, { strict: true }, AS_WRITTEN);
});

it('steps a state that is fed back once a run, through tuning and capture', async () => {
  let state = floats([0]);
  const nodes = [node('Add', ['state', 'one'], 'y')];
  const session = await onSinter(model({ inputs: { state }, constants: { one: floats([1]) }, nodes }), {
    strict: true,
  });
  await warmup(session, { state });
  for (const expected of [1, 2, 3, 4, 5]) {
    state = (await session.run({ state })).y;
    expect(numbersOf(state)).toEqual([expected]);
  }
});
