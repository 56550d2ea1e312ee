import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, it, vi } from 'vitest';
import { findHandler } from './backend.js';
import { explain, stats } from './index.js';
import { Wants } from './selection.js';
import { model, node, noise } from './testing/models.js';
import {
  AS_WRITTEN,
  compilesSince,
  expectNumbers,
  expectOutputs,
  numbersOf,
  onCpu,
  onSinter,
} from './testing/sessions.js';

afterEach(() => vi.restoreAllMocks());

const graph = model({
  inputs: { x: { type: 'float32', dims: ['batch', 'length', 400] } },
  constants: { w: noise([400, 3]) },
  nodes: [node('MatMul', ['x', 'w'], 'y'), node('Exp', 'x', 'extra'), node('Identity', 'x', 'same')],
  outputs: ['y', 'extra', 'same'],
});
const opsIn = (session) =>
  explain(session)
    .steps.map(({ ops }) => ops)
    .join();
const feeds = (length = 3) => ({ x: noise([2, length, 400]) });
const LAZY = { computeOnRead: /extra/ };

it('computes only what is fetched, and passes an input on without a copy', async () => {
  const [session, reference, given] = [await onSinter(graph, {}, AS_WRITTEN), await onCpu(graph), feeds()];
  for (const [name, ops] of [
    ['y', /^(?!.*exp).*matmul/],
    ['extra', /^exp$/],
  ]) {
    expectOutputs(await session.run(given, [name]), await reference.run(given, [name]));
    expect(opsIn(session)).toMatch(ops);
  }
  const { programsRun } = stats();
  expectOutputs(await session.run(given, ['same']), { same: given.x });
  expect(stats().programsRun).toBe(programsRun);
});

it('multiplies only the last position when that is all that is wanted, at any length', async () => {
  const [session, reference] = [await onSinter(graph), await onCpu(graph)];
  const { onDevice } = findHandler(session);
  const { runtime } = onDevice;
  await session.run(feeds());
  const compiled = compilesSince(session);
  for (const length of [3, 7, 1]) {
    const given = feeds(length);
    const inputs = onDevice.hold(given);
    const [last] = await onDevice.queue(inputs, new Wants(['last', 'none', 'none']));
    const all = numbersOf((await reference.run(given)).y);
    expectNumbers([...runtime.read(last)], [...all.slice(3 * length - 3, 3 * length), ...all.slice(-3)]);
    for (const value of [last, ...inputs]) runtime.release(value);
  }
  expect(compiled()).toBe(1);
  expect(explain(session).steps.find(({ ops }) => ops.includes('matmul')).shapes).not.toContain('length');
});

it('computes an output at its first read, and with its run from then on', async () => {
  const [session, reference, given] = [await onSinter(graph, LAZY), await onCpu(graph), feeds()];
  const expected = await reference.run(given);
  const outputs = await session.run(given);
  expect(opsIn(session)).not.toContain('exp');
  expect(outputs.extra).toMatchObject({ location: 'cpu', type: 'float32', dims: [2, 3, 400], size: 2400 });
  const fed = { x: given.x.data.slice() };
  given.x.data.fill(0);
  await session.run(feeds(5));
  expectNumbers(numbersOf(outputs.extra), numbersOf(expected.extra));
  expect(outputs.extra.reshape([2400]).data).toBe(await outputs.extra.getData());
  given.x.data.set(fed.x);
  expectOutputs(await session.run(given), expected);
  expect(opsIn(session)).toContain('exp');
});

it('frees what an unread output holds, and still gives one that outlives its session', async () => {
  const { used } = findRuntime().memory();
  const [session, reference, given] = [await onSinter(graph, LAZY), await onCpu(graph), feeds()];
  (await session.run(given)).extra.dispose();
  const loaded = findRuntime().memory().used;
  const dropped = (await session.run(given)).extra;
  expect(findRuntime().memory().used).toBeGreaterThanOrEqual(loaded + given.x.data.byteLength);
  expect(findRuntime().memory().used).toBeLessThan(loaded + 1.25 * given.x.data.byteLength);
  dropped.dispose();
  expect(findRuntime().memory().used).toBe(loaded);
  expect(() => dropped.data).toThrow('disposed');
  await (async () => void (await session.run(given)))();
  const { extra } = await session.run(given);
  await session.release();
  expectNumbers(numbersOf(extra), numbersOf((await reference.run(given)).extra));
  expect(findRuntime().memory().used).toBe(used);
});
