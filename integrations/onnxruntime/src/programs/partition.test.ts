import { setImmediate } from 'node:timers/promises';
import { findRuntime } from '@sinter/runtime';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';
import { explain, warmup } from '../index.js';
import { layeredDecoder, layeredFeeds } from '../testing/layers.js';
import { longs, model, node, noise } from '../testing/models.js';
import { AS_WRITTEN, expectOutputs, expectParity, onCpu, onSinter } from '../testing/sessions.js';
import { Lowering } from './lowering.js';
import { KEPT } from './piece-programs.js';

const alike = (count) => new Array(count).fill({});
const upTo = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

afterEach(() => vi.restoreAllMocks());

function loadRangesWith(loadRange) {
  const { device } = findRuntime();
  device.loadRange = loadRange;
  onTestFinished(() => delete device.loadRange);
}

/** What one run takes: programs compiled and run, and nodes lowered. */
async function costOf(session, feeds) {
  const lower = vi.spyOn(Lowering.prototype, 'lower');
  const before = findRuntime().stats();
  await session.run(feeds);
  const after = findRuntime().stats();
  const lowered = lower.mock.calls.reduce((total, [nodes]) => total + nodes.length, 0);
  lower.mockRestore();
  return {
    compiled: after.programsCompiled - before.programsCompiled,
    run: after.programsRun - before.programsRun,
    lowered,
  };
}

/** A session that has met enough lengths to be running in pieces. */
async function decoding(layers, form, provider = {}) {
  const session = await onSinter(layeredDecoder(layers, form), { strict: true, ...provider });
  for (const past of upTo(3, 7)) await session.run(layeredFeeds(layers, past));
  return session;
}

describe.for([
  ['plain attention', {}],
  ['GroupQueryAttention', { grouped: true }],
  ['an If', { merged: true }],
])('a decoder with %s', ([, form]) => {
  it('matches the CPU provider over prompts, tokens and batches', async () => {
    const layers = alike(4);
    const steps = [
      [0, 3],
      ...upTo(3, 8).map((past) => [past]),
      [15],
      [16],
      [0, 5],
      [5],
      [6, 4],
      [0, 1],
      [1],
      [0, 2, 3],
    ];
    steps.push([2, 1, 3], [3, 1, 3], [4, 1, 2], [0, 7, 2], [9]);
    const feedSets = steps.map((step) => layeredFeeds(layers, ...step));
    const session = await expectParity(layeredDecoder(layers, form), feedSets);
    expect((await costOf(session, layeredFeeds(layers, 30))).run).toBeGreaterThan(2 * layers.length);
  });

  it('matches the CPU provider over a run of tokens', async () => {
    const layers = alike(3);
    await expectParity(
      layeredDecoder(layers, form),
      upTo(18, 42).map((past) => layeredFeeds(layers, past)),
    );
  });

  it('does no more for a new length with six layers than with three, and nothing for one that it has met', async () => {
    const costs = [];
    for (const layers of [alike(3), alike(6)]) {
      const session = await decoding(layers, form);
      const { compiled, lowered } = await costOf(session, layeredFeeds(layers, 20));
      costs.push({ compiled, lowered });
      expect(await costOf(session, layeredFeeds(layers, 20))).toMatchObject({ compiled: 0, lowered: 0 });
    }
    expect(costs[1]).toEqual(costs[0]);
    // The mask, one attention, the size of the batch, and the output `total`.
    expect(costs[0].compiled).toBeLessThanOrEqual(4);
  });
});

it('keeps apart layers that differ only in a number, an attribute or a list', async () => {
  // A range of lengths would spare the compiling that is counted here.
  loadRangesWith(() => undefined);
  const layers = [{}, { scale: 0.5 }, {}, { softmaxAxis: 1 }, { order: [1, 0] }, {}, {}, {}];
  const feedSets = upTo(2, 7).map((past) => layeredFeeds(layers, past));
  const session = await expectParity(layeredDecoder(layers), feedSets);
  const { compiled } = await costOf(await decoding(alike(8)), layeredFeeds(layers, 20));
  expect((await costOf(session, layeredFeeds(layers, 20))).compiled).toBe(compiled + 3);
});

it("compiles one layer for a new length that changes them all, and prepares each layer's weights once", async () => {
  const costs = [];
  for (const layers of [alike(4), alike(10)]) {
    const session = await onSinter(layeredDecoder(layers));
    for (const length of [2, 3, 4]) await session.run(layeredFeeds(layers, 0, length));
    const allocate = vi.spyOn(findRuntime().device, 'allocate');
    costs.push((await costOf(session, layeredFeeds(layers, 0, 5))).compiled);
    expect(Math.max(...allocate.mock.calls.flat())).toBeLessThan(32 * 32 * 4);
    allocate.mockRestore();
  }
  expect(costs[1]).toBe(costs[0]);
});

it('follows a fed shape, and a shape that is read from the middle of a piece', async () => {
  const nodes = upTo(0, 6).flatMap((i) => [
    node('Expand', [`x${i}`, 'shape'], `wide${i}`),
    node('Exp', `wide${i}`, `powers${i}`),
    node('Size', `powers${i}`, `size${i}`),
    node('ReduceSum', [`powers${i}`, 'axes'], `sum${i}`),
    node('Sqrt', `sum${i}`, `root${i}`),
    node('Cast', `size${i}`, `count${i}`, { to: 1 }),
    node('Div', [`root${i}`, `count${i}`], `mean${i}`),
    node('Sin', `mean${i}`, `x${i + 1}`),
  ]);
  const feedSets = [2, 3, 4, 5, 1, 4].map((rows) => ({ x0: noise([1, 3]), shape: longs([rows, 3]) }));
  const graph = model({ inputs: feedSets[0], constants: { axes: longs([0]) }, nodes, outputs: ['x6', 'size3'] });
  const session = await expectParity(graph, feedSets, { strict: true }, AS_WRITTEN);
  expect((await costOf(session, feedSets[3])).run).toBeGreaterThan(6);
});

it('gives one program to a length that keeps coming, or is warmed up', async () => {
  const layers = alike(4);
  const session = await decoding(layers);
  const runs = [];
  for (const _ of upTo(0, 17)) runs.push((await costOf(session, layeredFeeds(layers, 8))).run === 1);
  expect(runs.indexOf(true)).toBe(15);
  await warmup(session, (({ cached, ...feeds }) => feeds)(layeredFeeds(layers, 9)));
  expect(await costOf(session, layeredFeeds(layers, 9))).toEqual({ compiled: 0, run: 1, lowered: 0 });
});

it('stays whole when it must be deterministic', async () => {
  const session = await decoding(alike(4), {}, { deterministic: true });
  expect((await costOf(session, layeredFeeds(alike(4), 9))).run).toBe(1);
});

it('explains every piece, names the layer that fails, and loses nothing', async () => {
  const layers = alike(4);
  const { used } = findRuntime().stats().memory;
  const graph = layeredDecoder(layers);
  const [session, reference] = [await onSinter(graph), await onCpu(graph)];
  for (const past of upTo(3, 7)) await session.run(layeredFeeds(layers, past));
  expect(explain(session).steps.filter(({ ops }) => ops.includes('tanh'))).toHaveLength(4);

  const feeds = layeredFeeds(layers, 7);
  await expect(session.run({ ...feeds, ids: longs([99], [1, 1]) })).rejects.toThrow(/out of range/);
  await expect(session.run({ ...feeds, 'past_key.2': noise([1, 2, 9, 16]) })).rejects.toThrow(/Add 'scores\.2'/);
  expectOutputs(await session.run(feeds), await reference.run(feeds));
  await session.handler.dispose();
  expect(findRuntime().stats().memory.used).toBe(used);
});

it('traces the next tokens ahead of their runs once the lengths are in a range, and not after its release', async () => {
  const layers = alike(3);
  loadRangesWith(() => ({ run() {}, dispose() {} }));
  const session = await onSinter(layeredDecoder(layers), {}, { preferredOutputLocation: 'gpu-buffer' });
  const [lower, traced] = [vi.spyOn(Lowering.prototype, 'lower'), () => lower.mock.calls.length];
  const inRuns = [];
  for (const past of upTo(20, 70)) {
    // A run queues its work before the event loop turns.
    const [before, whenQueued] = [traced(), setImmediate().then(traced)];
    await session.run(layeredFeeds(layers, past));
    inRuns.push((await whenQueued) - before);
  }
  // The fourth run is the first that cuts nothing, and comes before any range.
  expect(Math.max(...inRuns.slice(10))).toBeLessThan(inRuns[3]);
  for (const past of [200, 201]) await session.run(layeredFeeds(layers, past));
  await session.handler.dispose();
  const last = traced();
  await setImmediate();
  expect(traced()).toBe(last);
});

it('keeps a bounded number of programs', async () => {
  vi.spyOn(KEPT, 'varying', 'get').mockReturnValue(128);
  const layers = alike(3);
  const { device } = findRuntime();
  const load = device.load.bind(device);
  let loaded = 0;
  vi.spyOn(device, 'load').mockImplementation(function* (program) {
    const executable = yield* load(program);
    loaded++;
    return Object.assign(executable, { run() {}, dispose: () => loaded-- });
  });
  const session = await onSinter(layeredDecoder(layers), {}, { preferredOutputLocation: 'gpu-buffer' });
  const counts = [];
  for (const past of upTo(1, 150)) {
    for (const output of Object.values(await session.run(layeredFeeds(layers, past)))) output.dispose();
    counts.push(loaded);
  }
  expect(counts[100]).toBeLessThan(counts[138]);
  expect(counts.at(-1)).toBe(counts[138]);
});
