import { targetWith } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, it, vi } from 'vitest';
import { explain } from '../index.js';
import { floats, longs, model, node, noise, single, tensor } from '../testing/models.js';
import { AS_WRITTEN, expectNumbers, numbersOf, onCpu, onSinter } from '../testing/sessions.js';

afterEach(() => vi.restoreAllMocks());

function groupQuery(past, totals, attributes) {
  const fresh = [64, 32, 32].map((width) => noise([totals.length, 20, width]));
  const cache = [0, 1].map(() => noise([totals.length, 2, past, 16]));
  const lengths = [
    tensor(
      'int32',
      totals.map((total) => total - 1),
    ),
    tensor('int32', [Math.max(...totals)], []),
  ];
  const all = { num_heads: 4, kv_num_heads: 2, ...attributes };
  return single('GroupQueryAttention@com.microsoft', [...fresh, ...cache, ...lengths], all, {
    outputs: ['y', 'k', 'v'],
  });
}

/** As PyTorch exports a causal `scaled_dot_product_attention`, with an open length. */
function exported() {
  const heads = { type: 'float32', dims: [2, 'length', 16] };
  const nodes = [
    node('Transpose', 'k', 'keys', { perm: [0, 2, 1] }),
    node('MatMul', ['q', 'keys'], 'scores'),
    node('Shape', 'q', 'length', { start: 1, end: 2 }),
    node('Concat', ['length', 'length'], 'square', { axis: 0 }),
    node('Expand', ['one', 'square'], 'ones'),
    node('Trilu', ['ones', 'diagonal'], 'triangle', { upper: 0 }),
    node('Equal', ['triangle', 'zero'], 'hidden'),
    node('Where', ['hidden', 'low', 'zero'], 'mask'),
    node('Add', ['scores', 'mask'], 'masked'),
    node('Softmax', 'masked', 'weights'),
    node('MatMul', ['weights', 'v'], 'y'),
  ];
  const constants = { one: floats([1]), zero: floats([0]), low: floats([-Infinity]), diagonal: longs([0], []) };
  const feeds = Object.fromEntries(['q', 'k', 'v'].map((name) => [name, noise([2, 20, 16])]));
  return { model: model({ inputs: { q: heads, k: heads, v: heads }, outputs: ['y'], constants, nodes }), feeds };
}

it.for([
  ['a padded prompt', groupQuery(0, [20, 13], {})],
  ['a later prompt with a window and a sink', groupQuery(6, [26], { local_window_size: 3, smooth_softmax: 1 })],
  ['a triangle that is added', exported()],
])('the masks of %s become ranges of keys', async ([, given]) => {
  const { device } = findRuntime();
  if (device.kind === 'cpu') vi.spyOn(device, 'target', 'get').mockReturnValue(targetWith(['scores', 'attend']));
  const session = await onSinter(given.model, { precision: 'tf32', strict: true }, AS_WRITTEN);
  const [actual, expected] = [await session.run(given.feeds), await (await onCpu(given.model)).run(given.feeds)];
  expectNumbers(numbersOf(actual.y), numbersOf(expected.y), device.kind === 'cpu' ? undefined : 5e-3);
  const fused = explain(session).steps.filter(({ ops }) => ops.includes('attend'));
  expect(fused.map(({ ops }) => ops)).toEqual([expect.not.stringContaining('where')]);
});
