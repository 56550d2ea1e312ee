import { findRuntime } from '@sinter/runtime';
import { describe, expect, it } from 'vitest';
import { explain } from './index.js';
import { floats, longs, model, node, noise, onHost, tensor } from './testing/models.js';
import { images, residualNetwork } from './testing/networks.js';
import { AS_WRITTEN, expectParity, numbersOf, onCpu, onSinter } from './testing/sessions.js';

const open = (type, rank) => ({ type, dims: Array.from({ length: rank }, (_, axis) => `size${axis}`) });

describe('between providers', () => {
  it('survives the reuse of buffers along a chain that changes sides at every node', async () => {
    const nodes = Array.from({ length: 12 }, (_, i) =>
      i % 2 ? onHost(`v${i}`, `v${i + 1}`) : node('Add', [`v${i}`, 'v0'], `v${i + 1}`),
    );
    const graph = model({ inputs: { v0: open('float32', 2) }, nodes, outputs: ['v12', 'v5', 'v2'] });
    const feedSets = [
      [3, 700],
      [3, 700],
      [1, 2],
      [0, 4],
    ].map((dims) => ({ v0: noise(dims) }));
    await expectParity(graph, feedSets, {});
    await expectParity(graph, feedSets, {}, { executionMode: 'parallel', enableCpuMemArena: false });
  });

  it('shares inputs, constants and outputs between the two', async () => {
    const feeds = { x: noise([40, 40]), unused: noise([2]) };
    const nodes = [
      onHost('x', 'a'),
      node('Mul', ['x', 'w'], 'b'),
      onHost('b', 'c'),
      onHost('w', 'd'),
      node('Sum', ['a', 'c', 'd'], 'y'),
    ];
    const graph = model({ inputs: feeds, constants: { w: noise([40]) }, nodes, outputs: ['y', 'b', 'x', 'w'] });
    await expectParity(graph, [feeds, feeds], {}, AS_WRITTEN);
  });

  it('returns an input, a constant and a shape that pass through a partition', async () => {
    const feeds = { x: noise([40, 40]) };
    const nodes = [
      node('Identity', 'x', 'a'),
      node('Identity', 'x', 'b'),
      node('Identity', 'w', 'c'),
      node('Shape', 'x', 'd'),
    ];
    const graph = model({
      inputs: feeds,
      constants: { w: noise([50, 50]) },
      nodes,
      outputs: ['a', 'b', 'c', 'd', 'x'],
    });
    await expectParity(graph, [feeds, feeds], { strict: true }, AS_WRITTEN);
  });

  it('uses the default of an input that has one', async () => {
    const [x, w] = [noise([3]), noise([3])];
    const graph = model({ inputs: { x, w }, constants: { w }, nodes: [node('Add', ['x', 'w'], 'y')] });
    await expectParity(graph, [{ x }, { x: noise([3]) }]);
  });

  it.for([0, 1, 4])('runs the body of a Loop %i times', async (count) => {
    const body = {
      inputs: { i: longs([0], []), going: tensor('bool', [1], []), state: noise([3]) },
      nodes: [node('Identity', 'going', 'still'), node('Add', ['state', 'x'], 'next'), node('Neg', 'next', 'row')],
      outputs: ['still', 'next', 'row'],
    };
    const feeds = { x: noise([3]), count: longs([count], []) };
    const nodes = [node('Abs', 'x', 'start'), node('Loop', ['count', '', 'start'], ['y', 'rows'], { body })];
    await expectParity(model({ inputs: feeds, nodes, outputs: ['y', 'rows'] }), feeds, {});
  });

  it('runs the body of a Scan', async () => {
    const body = {
      inputs: { state: noise([3]), item: noise([3]) },
      nodes: [node('Add', ['state', 'item'], 'next'), node('Neg', 'next', 'row')],
      outputs: ['next', 'row'],
    };
    const feeds = { start: noise([3]), x: noise([4, 3]) };
    const nodes = [node('Scan', ['start', 'x'], ['y', 'rows'], { body, num_scan_inputs: 1 })];
    await expectParity(model({ inputs: feeds, nodes, outputs: ['y', 'rows'] }), feeds, {});
  });
});

describe('programs', () => {
  it('follow the elements of a fed shape, in any order', async () => {
    const x = noise([2, 6]);
    const feedSets = [
      [3, 4],
      [4, 3],
      [3, 4],
      [12, 1],
    ].map((shape) => ({ x, shape: longs(shape) }));
    const nodes = [node('Reshape', ['x', 'shape'], 'a'), node('Softmax', 'a', 'y')];
    await expectParity(model({ inputs: feedSets[0], nodes }), feedSets);
  });

  it('follow a shape that is computed in floats, before and after a CPU node', async () => {
    const nodes = [
      node('Shape', 'x', 'sizes'),
      node('Cast', 'sizes', 'real', { to: 1 }),
      node('Mul', ['real', 'factors'], 'scaled'),
      node('Cast', 'scaled', 'shape', { to: 7 }),
      node('Reshape', ['x', 'shape'], 'a'),
      onHost('a', 'b'),
      node('Reshape', ['b', 'shape'], 'c'),
      node('Reshape', ['c', 'sizes'], 'y'),
    ];
    const graph = model({ inputs: { x: open('float32', 2), factors: floats([1, 1]) }, nodes, outputs: ['c', 'y'] });
    const feedSets = [
      { x: noise([4, 6]), factors: floats([0.5, 2]) },
      { x: noise([4, 6]), factors: floats([2, 0.5]) },
      { x: noise([2, 2]), factors: floats([2, 0.5]) },
    ];
    await expectParity(graph, feedSets, {}, AS_WRITTEN);
  });

  it('are compiled for each shape if they must be exact, and only the recent ones are kept', async () => {
    const graph = model({ inputs: { x: open('float32', 1) }, nodes: [node('Exp', 'x', 'y')] });
    const session = await onSinter(graph, { deterministic: true });
    const compilesFor = async (length) => {
      const before = findRuntime().stats().programsCompiled;
      await session.run({ x: noise([length]) });
      return findRuntime().stats().programsCompiled - before;
    };
    expect([await compilesFor(1), await compilesFor(2), await compilesFor(1)]).toEqual([1, 1, 0]);
    for (let length = 3; length < 40; length++) await compilesFor(length);
    expect([await compilesFor(39), await compilesFor(1)]).toEqual([0, 1]);
  });

  it('leave earlier results alone when they repeat', async () => {
    const graph = model({
      inputs: { x: floats([0]) },
      constants: { one: floats([1]) },
      nodes: [node('Add', ['x', 'one'], 'y')],
    });
    const session = await onSinter(graph);
    const states = [floats([0])];
    for (let i = 0; i < 20; i++) states.push((await session.run({ x: states[i] })).y);
    expect(states.flatMap(numbersOf)).toEqual(states.map((_, i) => i));
  });

  it.for([
    ['fp32', 1e-4],
    ['tf32', 5e-3],
    ['fp16', 1e-2],
    ['bf16', 5e-2],
  ])('in %s are within %f of the CPU provider', async ([precision, tolerance]) => {
    const [graph, feeds] = [residualNetwork(), images(4)];
    const session = await onSinter(graph, { precision, strict: true });
    const actual = numbersOf((await session.run(feeds)).y);
    const expected = numbersOf((await (await onCpu(graph)).run(feeds)).y);
    const error = Math.hypot(...actual.map((x, i) => x - expected[i])) / Math.hypot(...expected);
    expect(error).toBeLessThan(tolerance);
    if (precision.endsWith('16')) expect(error).toBeGreaterThan(1e-5);
    expect(explain(session).precision).toBe(precision);
  });

  it.for([
    ['a second user of the matmul', ['p', 'channels'], ['y', 'p']],
    ['a second user of the sum', ['p', 'channels'], ['y', 's']],
    ['a bias along the rows', ['p', 'rows'], ['y']],
    ['the bias first', ['channels', 'p'], ['y']],
  ])('are right for a fusion that nearly matches: %s', async ([, operands, outputs]) => {
    const feeds = { x: noise([2, 4, 4, 4]) };
    const constants = { w: noise([4, 4, 1, 1]), channels: noise([4, 1, 1]), rows: noise([4]) };
    const nodes = [node('Conv', ['x', 'w'], 'p'), node('Add', operands, 's'), node('Relu', 's', 'y')];
    await expectParity(model({ inputs: feeds, constants, nodes, outputs }), feeds, { strict: true }, AS_WRITTEN);
  });
});
