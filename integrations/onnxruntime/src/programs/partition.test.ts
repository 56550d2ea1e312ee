import { setImmediate } from 'node:timers/promises';
import { targetWith } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { explain, stats, warmup } from '../index.js';
import { layeredDecoder, layeredFeeds } from '../testing/layers.js';
import { floats, longs, model, node, noise } from '../testing/models.js';
import {
  compilesSince,
  expectOutputs,
  expectParity,
  expectPrograms,
  onCpu,
  onSinter,
  pinsOf,
} from '../testing/sessions.js';
import { Lowering } from './lowering.js';

const alike = (count) => new Array(count).fill({});
const upTo = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);
const open = (...dims) => ({ type: 'float32', dims });
const MEBIBYTE = 2 ** 20;

afterEach(() => vi.restoreAllMocks());

/** A dense layer and a softmax along the open length. */
const sequenceModel = () =>
  model({
    inputs: { x: open('batch', 'length', 8) },
    constants: { w: noise([8, 4]) },
    nodes: [node('MatMul', ['x', 'w'], 'scores'), node('Softmax', 'scores', 'y', { axis: 1 })],
  });
const sequences = (batch, length) => ({ x: noise([batch, length, 8]) });

describe('one program', () => {
  it('serves every shape, whether or not the first has sizes of 1', async () => {
    const shapes = [
      [1, 1],
      [3, 7],
      [1, 40],
      [16, 1],
      [2, 2],
      [5, 129],
    ];
    for (const order of [shapes, shapes.toReversed()]) {
      const session = await expectPrograms(
        1,
        sequenceModel(),
        order.map((shape) => sequences(...shape)),
      );
      expect(pinsOf(session)).toEqual([]);
    }
  });

  it('is not lowered again for a new shape', async () => {
    const session = await expectParity(sequenceModel(), sequences(2, 3));
    const lower = vi.spyOn(Lowering.prototype, 'lower');
    await session.run(sequences(4, 9));
    expect(lower).not.toHaveBeenCalled();
  });

  it('is joined by one for empty inputs', () =>
    expectPrograms(
      2,
      sequenceModel(),
      [
        [2, 3],
        [0, 3],
        [1, 5],
        [0, 9],
      ].map((shape) => sequences(...shape)),
    ));

  it('follows a fed shape, and gives sizes as outputs', async () => {
    const nodes = [
      node('Expand', ['x', 'shape'], 'wide'),
      node('Size', 'wide', 'size'),
      node('Cast', 'size', 'count', { to: 1 }),
      node('Div', ['wide', 'count'], 'y'),
    ];
    const feedSets = [2, 3, 1, 40].map((rows) => ({ x: noise([1, 3]), shape: longs([rows, 3]) }));
    await expectPrograms(
      1,
      model({ inputs: { x: open(1, 'width'), shape: longs([0, 0]) }, nodes, outputs: ['y', 'size'] }),
      feedSets,
    );
  });

  it('crops at any place, clamped or not', () => {
    const inputs = { x: open('height', 'width'), starts: longs([0, 0]), ends: longs([0, 0]) };
    const boxes = [
      [2, 3, 6, 7],
      [0, 0, 1, 1],
      [8, 1, 99, 99],
      [0, 5, 9, 6],
    ];
    const feedSets = boxes.map((box, i) => ({
      x: noise([9 + i, 11]),
      starts: longs(box.slice(0, 2)),
      ends: longs(box.slice(2)),
    }));
    return expectPrograms(1, model({ inputs, nodes: [node('Slice', ['x', 'starts', 'ends'], 'y')] }), feedSets);
  });

  it.for(['constant', 'edge', 'reflect'])('pads by any amounts, of either sign: %s', (mode) => {
    const graph = model({
      inputs: { x: open('length'), pads: longs([0, 0]) },
      nodes: [node('Pad', ['x', 'pads'], 'y', { mode })],
    });
    const amounts = [
      [-1, -2],
      [2, 3],
      [0, 0],
      [-3, 1],
      [1, -1],
    ];
    return expectPrograms(
      1,
      graph,
      amounts.map((pads, i) => ({ x: noise([6 + i]), pads: longs(pads) })),
    );
  });

  it('is shared by first runs that come at once', async () => {
    const graph = sequenceModel();
    const [session, reference] = [await onSinter(graph), await onCpu(graph)];
    const [compiled, feedSets] = [
      compilesSince(session),
      upTo(1, 13).map((length) => sequences(1 + (length % 3), length)),
    ];
    const results = await Promise.all(feedSets.map((feeds) => session.run(feeds)));
    for (const [i, feeds] of feedSets.entries()) expectOutputs(results[i], await reference.run(feeds));
    expect(compiled()).toBe(1);
  });
});

describe('a size that comes from data', () => {
  /** The first two runs may compile, and no later one. */
  async function expectSettled(graph, feedSets) {
    const [session, reference] = [await expectParity(graph, feedSets.slice(0, 2), {}), await onCpu(graph)];
    const compiled = compilesSince(session);
    for (const feeds of feedSets) expectOutputs(await session.run(feeds), await reference.run(feeds));
    expect(compiled()).toBe(0);
    expect(pinsOf(session)).toEqual([]);
  }

  it('is a variable after NonZero', () => {
    const nodes = [
      node('Greater', ['x', 'limit'], 'kept'),
      node('NonZero', 'kept', 'found'),
      node('Transpose', 'found', 'places'),
      node('GatherND', ['x', 'places'], 'picked'),
      node('Exp', 'picked', 'powers'),
      node('ScatterND', ['x', 'places', 'powers'], 'y'),
    ];
    const graph = model({ inputs: { x: open('rows', 5), limit: floats([0]) }, nodes, outputs: ['y', 'picked'] });
    const limits = [0, 2, -2, 0.5, 2, -0.5];
    return expectSettled(
      graph,
      limits.map((limit, i) => ({ x: noise([4 + i, 5]), limit: floats([limit]) })),
    );
  });

  it('is a variable after NonMaxSuppression', () => {
    const constants = { count: longs([50]), overlap: floats([0.3]), column: longs([2], []) };
    const nodes = [
      node('NonMaxSuppression', ['boxes', 'scores', 'count', 'overlap', 'limit'], 'chosen'),
      node('Gather', ['chosen', 'column'], 'rows', { axis: 1 }),
      node('Gather', ['boxes', 'rows'], 'kept', { axis: 1 }),
      node('Sigmoid', 'kept', 'y'),
    ];
    const inputs = { boxes: open(1, 'n', 4), scores: open(1, 1, 'n'), limit: floats([0]) };
    const feedSets = [0, 2, 0.5, -1, 0.8].map((limit, i) => ({
      boxes: noise([1, 30 + i, 4]),
      scores: noise([1, 1, 30 + i]),
      limit: floats([limit]),
    }));
    return expectSettled(model({ inputs, constants, nodes }), feedSets);
  });

  it('may be where a slice starts', () => {
    const nodes = [
      node('ArgMax', 'x', 'start'),
      node('Add', ['start', 'width'], 'end'),
      node('Slice', ['x', 'start', 'end'], 'y'),
    ];
    const graph = model({ inputs: { x: open('n') }, constants: { width: longs([3]) }, nodes });
    const peakAt = (peak) => ({ x: floats(upTo(0, 12).map((i) => -Math.abs(i - peak))) });
    return expectSettled(graph, [4, 7, 0, 11, 1].map(peakAt));
  });
});

describe.for([
  ['plain attention', {}],
  ['GroupQueryAttention', { grouped: true }],
  ['an If', { merged: true }],
])('a decoder with %s', ([, form]) => {
  const layers = alike(2);
  const feedsOf = (steps) => steps.map((step) => layeredFeeds(layers, ...step));

  it('compiles once for prompts and once for tokens, at any batch', async () => {
    const graph = layeredDecoder(layers, form);
    const [session, reference] = [await expectParity(graph, feedsOf([[0, 3], [3]])), await onCpu(graph)];
    const compiled = compilesSince(session);
    const steps = [[4], [15], [16], [0, 5], [6, 4], [0, 1], [1], [0, 2, 3], [2, 1, 3], [4, 1, 2], [0, 7, 2], [41]];
    for (const feeds of feedsOf(steps)) expectOutputs(await session.run(feeds), await reference.run(feeds));
    expect(compiled()).toBe(0);
    expect(pinsOf(session)).toEqual([]);
  });

  it.for([
    ['a prompt', [0, 5, 2]],
    ['later tokens', [7, 3, 2]],
  ])('keeps fused attention for %s, and no layer has more steps than in an exact program', async ([, step]) => {
    vi.spyOn(findRuntime().device, 'target', 'get').mockReturnValue(targetWith(['attend']));
    async function stepsOf(count, provider) {
      const session = await onSinter(layeredDecoder(alike(count), form), { precision: 'tf32', ...provider });
      await session.run(layeredFeeds(alike(count), ...step));
      const { steps } = explain(session);
      expect(steps.filter(({ ops }) => ops.includes('attend'))).toHaveLength(count);
      return steps.length;
    }
    const eachLayer = async (provider) => (await stepsOf(3, provider)) - (await stepsOf(2, provider));
    expect(await eachLayer({})).toBeLessThanOrEqual(await eachLayer({ deterministic: true }));
  });
});

it('names the layer that fails, and loses nothing', async () => {
  const layers = alike(4);
  const { used } = findRuntime().stats().memory;
  const graph = layeredDecoder(layers);
  const [session, reference] = [await onSinter(graph), await onCpu(graph)];
  const feeds = layeredFeeds(layers, 7);
  await session.run(feeds);
  await expect(session.run({ ...feeds, ids: longs([99], [1, 1]) })).rejects.toThrow(/out of range/);
  await expect(session.run({ ...feeds, 'past_key.2': noise([1, 2, 9, 16]) })).rejects.toThrow(/Add 'scores\.2'/);
  expectOutputs(await session.run(feeds), await reference.run(feeds));
  await session.handler.dispose();
  expect(findRuntime().stats().memory.used).toBe(used);
});

describe('an operator that pins a size', () => {
  const graph = model({ inputs: { x: open('batch', 'n', 'n') }, nodes: [node('Det', 'x', 'y')] });

  it('is named by explain, and leaves the other sizes free', async () => {
    const session = await expectPrograms(
      1,
      graph,
      [1, 4, 2].map((batch) => ({ x: noise([batch, 3, 3]) })),
    );
    expect(pinsOf(session)).toEqual(["Det 'y' pins n"]);
  });

  it('causes one warning if the size keeps changing', async () => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    const session = await onSinter(graph);
    for (const n of upTo(1, 20)) await session.run({ x: noise([2, n, n]) });
    const warnings = warn.mock.calls.filter((call) => JSON.stringify(call).includes('SINTER_RECOMPILING'));
    expect(warnings.map(([text]) => String(text))).toEqual([expect.stringContaining("because Det 'y' pins n.")]);
  });
});

describe('an exact program', () => {
  const isExact = (session) => explain(session).steps.every(({ shapes }) => !/length/.test(shapes));

  it('is made in the background for a shape that keeps coming', async () => {
    const graph = sequenceModel();
    const [session, reference] = [await onSinter(graph), await onCpu(graph)];
    const [feeds, before] = [sequences(2, 5), stats(session).hotPrograms];
    for (const _ of upTo(0, 15)) await session.run(feeds);
    expect([isExact(session), stats(session).hotPrograms]).toEqual([false, before]);
    await vi.waitFor(async () => {
      expectOutputs(await session.run(feeds), await reference.run(feeds));
      expect(isExact(session)).toBe(true);
    }, 60_000);
    expect(stats(session).hotPrograms).toBe(before + 1);
    await session.run(sequences(2, 6));
    expect(isExact(session)).toBe(false);
  });

  it('is made by warmup', async () => {
    const session = await onSinter(sequenceModel());
    await warmup(session, { x: [2, 5, 8] });
    const compiled = compilesSince(session);
    await session.run(sequences(2, 5));
    expect([isExact(session), compiled()]).toEqual([true, 0]);
  });

  it('serves each shape of a deterministic session', () =>
    expectPrograms(
      3,
      sequenceModel(),
      upTo(2, 5).map((length) => sequences(2, length)),
      { deterministic: true },
    ));
});

describe('releasing a session frees all that it has', () => {
  const layers = alike(6);
  const used = () => findRuntime().stats().memory.used;

  it.for([0, 1, 3])('%i turns into its first run', async (turns) => {
    const before = used();
    const session = await onSinter(layeredDecoder(layers));
    const feeds = layeredFeeds(layers, 3);
    const run = session.run(feeds);
    for (const _ of upTo(0, turns)) await setImmediate();
    await session.handler.dispose();
    expect((await run).logits.dims).toEqual([1, 1, 20]);
    expect(used()).toBe(before);
  });

  it('while a hot shape is being compiled', async () => {
    const before = used();
    const session = await onSinter(layeredDecoder(layers));
    const feeds = layeredFeeds(layers, 3);
    for (const _ of upTo(0, 16)) await session.run(feeds);
    await session.handler.dispose();
    const lower = vi.spyOn(Lowering.prototype, 'lower');
    for (const _ of upTo(0, 20)) await setImmediate();
    expect(lower).not.toHaveBeenCalled();
    expect(used()).toBe(before);
  });
});

describe.for([
  ['general', {}],
  ['exact', { deterministic: true }],
])('%s programs keep nothing for each length', ([, provider]) => {
  async function runLengths(graph, options, feedsOf) {
    const session = await onSinter(graph, { strict: true, ...provider, ...options });
    for (const extra of upTo(0, 100)) expect((await session.run(feedsOf(extra))).y.size).toBeGreaterThan(0);
  }

  it('of a table that is cut to it', () => {
    const nodes = [
      node('Shape', 'x', 'length', { end: 1 }),
      node('Slice', ['table', 'zero', 'length'], 'rows'),
      node('MatMul', ['x', 'w'], 'product'),
      node('Add', ['product', 'rows'], 'y'),
    ];
    const constants = { table: noise([2200, 16]), w: noise([16, 16]), zero: longs([0]) };
    const graph = model({ inputs: { x: open('n', 16) }, constants, nodes });
    return runLengths(graph, { precision: 'fp16', memoryLimit: 6 * MEBIBYTE }, (extra) => ({
      x: noise([2000 + extra, 16]),
    }));
  });

  it('of a reflected pad', () => {
    const nodes = [node('Pad', ['x', 'pads'], 'y', { mode: 'reflect' })];
    const graph = model({ inputs: { x: open('n') }, constants: { pads: longs([200, 200]) }, nodes });
    return runLengths(graph, { memoryLimit: 4 * MEBIBYTE }, (extra) => ({ x: noise([10_000 + extra]) }));
  });
});
