import { OrtSession } from '@sinter/native';
import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, it, vi } from 'vitest';
import { floats, longs, model, node, onHost } from './testing/models.js';
import { numbersOf, onSinter } from './testing/sessions.js';

const pair = { type: 'float32', dims: ['rows', 2] };
const arithmetic = (nodes = [node('Sub', ['b', 'a'], 'y'), node('Mul', ['a', 'b'], 'z')]) =>
  model({ inputs: { a: pair, b: pair }, outputs: ['z', 'y'], nodes });
const feeds = (n, dims = [1, 2]) => ({ a: floats([n, 1], dims), b: floats([5, 7], dims) });

afterEach(() => vi.restoreAllMocks());

it('skips ONNX Runtime for feeds that fit the model, with the same results and no leak', async () => {
  const [session, throughHost] = [await onSinter(arithmetic()), vi.spyOn(OrtSession.prototype, 'run')];
  const { used } = findRuntime().stats().memory;
  for (const n of [1, 2, 3]) {
    const { y, z } = await session.run(feeds(n));
    expect([y, z].map(numbersOf)).toEqual([
      [5 - n, 6],
      [5 * n, 7],
    ]);
  }
  expect(Object.keys(await session.run(feeds(4), ['y']))).toEqual(['y']);
  expect(throughHost).not.toHaveBeenCalled();
  expect(findRuntime().stats().memory.used).toBe(used);
  for (let attempt = 0; attempt < 2; attempt++) {
    await expect(session.run(feeds(1, [2, 1]))).rejects.toThrow(/invalid dimensions/);
  }
});

it('is not taken when a node is on the host', async () => {
  const session = await onSinter(arithmetic([node('Mul', ['a', 'b'], 'z'), onHost('z', 'y')]));
  const throughHost = vi.spyOn(OrtSession.prototype, 'run');
  for (const n of [1, 2]) await session.run(feeds(n));
  expect(throughHost).toHaveBeenCalledTimes(2);
});

it('reports a bad index, and lets the event loop turn', async () => {
  const inputs = { x: floats([4, 5]), at: longs([0]) };
  const session = await onSinter(model({ inputs, nodes: [node('Gather', ['x', 'at'], 'y')] }));
  await session.run(inputs);
  await expect(session.run({ ...inputs, at: longs([2]) })).rejects.toThrow(/out of range/);
  const yielded = vi.fn();
  setImmediate(yielded);
  expect(numbersOf((await session.run({ ...inputs, at: longs([-1]) })).y)).toEqual([5]);
  expect(yielded).toHaveBeenCalled();
});

it('queues the work before the event loop turns, and lets it turn after a failure too', async () => {
  const session = await onSinter(arithmetic());
  await session.run(feeds(1));
  const runs = () => findRuntime().stats().programsRun;
  const [before, seen] = [runs(), []];
  setImmediate(() => seen.push(runs() - before));
  await session.run(feeds(2));
  setImmediate(() => seen.push('yielded'));
  const unequal = { a: floats([1, 2, 3, 4], [2, 2]), b: floats([1, 2, 3, 4, 5, 6], [3, 2]) };
  await expect(session.run(unequal)).rejects.toThrow(/do not broadcast/);
  expect(seen).toEqual([1, 'yielded']);
});
