import * as ort from 'onnxruntime-node';
import { expect, it, vi } from 'vitest';
import { batcher, prefetch } from './index.js';
import { floats, longs, model, node } from './testing/models.js';
import { onCpu, onSinter } from './testing/sessions.js';

/** Gives twice the rows of a table, whose row i is [i, 10 + i]. */
const LOOK_UP = model({
  inputs: { ids: { type: 'int64', dims: ['rows'] } },
  constants: { table: floats([0, 10, 1, 11, 2, 12], [3, 2]) },
  nodes: [node('Gather', ['table', 'ids'], 'found'), node('Add', ['found', 'found'], 'y')],
});

const outcomeOf = async ({ value, reason }) => (reason ? 'failed' : [...(await value.y.getData())]);

it.each([
  ['on Sinter', () => onSinter(LOOK_UP)],
  ['with outputs on the GPU', () => onSinter(LOOK_UP, {}, { preferredOutputLocation: 'gpu-buffer' })],
  ['on the CPU provider', () => onCpu(LOOK_UP)],
])('merges the runs of a session %s, and fails only a bad one', async (_, create) => {
  const session = await create();
  const spy = vi.spyOn(session, 'run');
  const run = batcher(ort, session, { maxBatch: 8 });
  const ask = async (...requests) =>
    Promise.all((await Promise.allSettled(requests.map((ids) => run({ ids: longs(ids) })))).map(outcomeOf));
  expect(await ask([2], [0, 1])).toEqual([
    [4, 24],
    [0, 20, 2, 22],
  ]);
  expect(spy.mock.calls.map(([{ ids }]) => ids.dims)).toEqual([[4]]);
  expect(await ask([1], [3], [0])).toEqual([[2, 22], 'failed', [0, 20]]);
});

it('warms up every batch size', async () => {
  const session = await onSinter(LOOK_UP);
  const spy = vi.spyOn(session, 'run');
  await batcher(ort, session, { maxBatch: 3 }).warmup({ ids: longs([1, 2]) });
  expect(spy.mock.calls.map(([{ ids }]) => ids.dims)).toEqual([[1], [2], [3]]);
});

it('merges strings', async () => {
  const echo = model({ inputs: { x: { type: 'string', dims: ['rows'] } }, nodes: [node('Identity', 'x', 'y')] });
  const run = batcher(ort, await onCpu(echo));
  const results = await Promise.all([['a'], ['b', 'c']].map((words) => run({ x: new ort.Tensor(words) })));
  expect(results.map(({ y }) => y.data)).toEqual([['a'], ['b', 'c']]);
});

it('rejects a tensor whose data does not fill its shape, before it joins others', async () => {
  const run = batcher(ort, await onSinter(LOOK_UP));
  await expect(run({ ids: Object.assign(longs([1]), { dims: [2] }) })).rejects.toThrow('has 1 elements');
});

it('feeds a session, and a batcher, with prefetched tensors', async () => {
  const session = await onSinter(LOOK_UP);
  const run = batcher(ort, session);
  const seen = [];
  for await (const feeds of prefetch(
    ort,
    [1n, 2n].map((id) => ({ ids: BigInt64Array.of(id) })),
  )) {
    seen.push([feeds.ids.location, ...(await session.run(feeds)).y.data, ...(await run(feeds)).y.data]);
    feeds.ids.dispose();
  }
  expect(seen).toEqual([
    ['gpu-buffer', 2, 22, 2, 22],
    ['gpu-buffer', 4, 24, 4, 24],
  ]);
});
