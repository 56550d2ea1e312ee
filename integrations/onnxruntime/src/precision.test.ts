// The rule for what is held in 16 bits, and the ways to find an overflow and to cure it.

import { describe, expect, test } from 'vitest';
import { explain } from './index.js';
import { floats, model, node, noise, onHost, tensor } from './testing/models.js';
import { AS_WRITTEN, expectNumbers, numbersOf, onCpu, onSinter } from './testing/sessions.js';

const LOWEST = -3.4028235e38;
const filled = (dims, value, type = 'float32') => tensor(type, Array(dims[0] * (dims[1] ?? 1)).fill(value), dims);
const halves = (values, dims) => tensor('float16', values, dims);

async function run({ feeds, ...graph }, provider = {}, options = AS_WRITTEN) {
  const session = await onSinter(model({ inputs: feeds, ...graph }), provider, options);
  return { y: numbersOf((await session.run(feeds)).y), steps: explain(session).steps.map(({ ops }) => ops) };
}

const onCpuProvider = async ({ feeds, ...graph }) =>
  numbersOf((await (await onCpu(model({ inputs: feeds, ...graph }))).run(feeds)).y);

/** Sums of 8 terms, in two rows, are enough to be computed in 16 bits. Each is 8. */
const dense = (nodes, { feeds = {}, constants = {}, type = 'float32', ...rest } = {}) => ({
  feeds: { x: filled([2, 8], 1, type), ...feeds },
  constants: { w: filled([8, 8], 1, type), ...constants },
  nodes: [node('MatMul', ['x', 'w'], 'p'), ...nodes],
  ...rest,
});

describe.each(['fp16', 'bf16'])('under %s', (precision) => {
  const masked = [node('Add', ['p', 'mask'], 's'), node('Softmax', 's', 'y')];

  test.each([LOWEST, -1e9])('a mask of %d keeps its range', async (mask) => {
    for (const [place, dims] of ['feeds', 'constants'].flatMap((place) => [
      [place, [1, 8]],
      [place, [2, 8]],
    ])) {
      const { y } = await run(dense(masked, { [place]: { mask: filled(dims, mask) } }), { precision });
      expect(y).toEqual(Array(16).fill(1 / 8));
    }
    const feeds = { x: filled([1, 2], 1), mask: filled([1, 2], mask) };
    expect((await run(dense(masked, { feeds, constants: { w: filled([2, 2], 1) } }), { precision })).y).toEqual([
      0.5, 0.5,
    ]);
  });

  test('a residual keeps its range before an RMS norm', async () => {
    const nodes = [node('Add', ['p', 'r'], 's'), node('RMSNormalization', ['s', 'g'], 'y')];
    const graph = dense(nodes, { feeds: { r: filled([2, 8], 2e5) }, constants: { g: filled([8], 1) }, opset: 23 });
    expectNumbers((await run(graph, { precision })).y, Array(16).fill(1));
  });

  test('a modest bias is fused, and a large one or an epsilon is exact', async () => {
    const biased = (b) =>
      run(dense([node('Add', ['p', 'b'], 'y')], { constants: { b: filled([8], b) } }), { precision });
    expect(await biased(0.5)).toEqual({ y: Array(16).fill(8.5), steps: expect.arrayContaining(['matmul+bias']) });
    expect((await biased(4097)).y).toEqual(Array(16).fill(4105));
    const logarithm = [node('Add', ['p', 'b'], 's'), node('Log', 's', 'y')];
    const graph = dense(logarithm, { feeds: { x: filled([2, 8], 0) }, constants: { b: filled([8], 2 ** -33) } });
    expectNumbers((await run(graph, { precision })).y, Array(16).fill(-33 * Math.LN2));
  });

  test('an outer product is not rounded', async () => {
    const rates = floats(
      Array.from({ length: 32 }, (_, i) => 1e4 ** (-i / 32)),
      [32, 1],
    );
    const feeds = { positions: floats([...Array(2048).keys()], [1, 2048]) };
    const graph = {
      feeds,
      constants: { rates },
      nodes: [node('MatMul', ['rates', 'positions'], 'p'), node('Cos', 'p', 'y')],
    };
    expectNumbers((await run(graph, { precision })).y, await onCpuProvider(graph));
  });

  test.each([1e-6, 1e5, 1e4])('a scale of %d gives what it does unfolded', async (scale) => {
    const nodes = [node('Add', ['p', 'b'], 's'), node('Mul', ['s', 'k'], 'y')];
    const { y } = await run(dense(nodes, { constants: { b: filled([8], 2), k: filled([8], scale) } }), { precision });
    expectNumbers(
      y.map((each) => each / scale),
      Array(16).fill(10),
      precision === 'bf16' ? 2 ** -7 : 1e-6,
    );
  });
});

test('a division by zero is not folded into weights', async () => {
  const constants = { w: floats([1, 1, 0, 1], [2, 2]), d: floats([0, 2]) };
  const graph = dense([node('Div', ['p', 'd'], 'y')], { feeds: { x: filled([1, 2], 1) }, constants });
  expect((await run(graph)).y).toEqual([Infinity, 1]);
});

describe('a float16 model', () => {
  const mean = (input, output) => node('ReduceMean', input, output, { axes: [-1] });
  const norm = (square) => ({
    opset: 14,
    feeds: { x: halves([256, -256]) },
    constants: { two: halves([2], []), epsilon: halves([1e-5], []) },
    nodes: [
      mean('x', 'm'),
      node('Sub', ['x', 'm'], 'd'),
      ...square,
      mean('q', 'v'),
      node('Add', ['v', 'epsilon'], 'e'),
      node('Sqrt', 'e', 'r'),
      node('Div', ['d', 'r'], 'y'),
    ],
  });

  test('does not overflow between ops', async () => {
    expect((await run(norm([node('Pow', ['d', 'two'], 'q')]))).y).toEqual([1, -1]);
  });

  test('rounds at a Cast', async () => {
    const square = [node('Pow', ['d', 'two'], 'c'), node('Cast', 'c', 'q', { to: 10 })];
    expect((await run(norm(square))).y).toEqual([0, -0]);
  });

  test.each(['feeds', 'constants'])('adds a mask among its %s in float32', async (place) => {
    const nodes = [node('Add', ['p', 'mask'], 's'), node('Softmax', 's', 'y')];
    const given = { feeds: { x: filled([2, 8], -2.5, 'float16') }, constants: {} };
    given[place].mask = filled([8], -65504, 'float16');
    expect((await run(dense(nodes, { ...given, type: 'float16' }))).y).toEqual(Array(16).fill(1 / 8));
  });

  test('keeps its fused steps, and 16 bits in memory, also when its sizes are open', async () => {
    const half = (dims) => noise(dims, { type: 'float16' });
    const graph = {
      inputs: { x: { type: 'float16', dims: ['rows', 8] } },
      constants: { w: half([8, 8]), b: half([8]) },
      nodes: [
        node('Gemm', ['x', 'w', 'b'], 'g'),
        node('Relu', 'g', 'r'),
        node('Gemm', ['r', 'w', 'b'], 'h'),
        node('Add', ['h', 'r'], 'y'),
      ],
    };
    const session = await onSinter(model(graph), {}, AS_WRITTEN);
    await session.run({ x: half([3, 8]) });
    const { steps } = explain(session);
    expect(steps.map(({ ops }) => ops)).toEqual(['matmul+bias+relu', 'matmul+bias+residual']);
    expect(steps.map(({ shapes }) => shapes).join()).not.toContain('float32');
  });
});

describe.each([
  ['float32', 'fp16'],
  ['float16', 'tf32'],
])('an overflow in a %s model under %s', (type, precision) => {
  const after = [node('Div', ['p', 'k'], 'small'), node('MatMul', ['small', 'one'], 'y')];
  const constants = { w: filled([8, 8], 1e4, type), k: filled([2, 8], 1e4, type), one: filled([8, 8], 1, type) };
  const graph = dense(after, { constants, type });

  test('is traced to its node', async () => {
    expect((await run(graph, { precision })).y[0]).toBe(Infinity);
    await expect(run(graph, { precision, checkRange: true })).rejects.toMatchObject({
      code: 'OVERFLOW',
      message: expect.stringMatching(/^MatMul 'p' left its range: its result is infinite/),
    });
  });

  test('is traced to its node before one that the CPU provider runs', async () => {
    const nodes = [node('Cast', 'p', 'wide', { to: 1 }), onHost('wide', 'y')];
    const checked = run(dense(nodes, { constants: { w: constants.w }, type }), { precision, checkRange: true });
    await expect(checked).rejects.toThrow("MatMul 'p' left its range");
  });

  test.each([['p'], [/^p$/], [['p', /small/]]])('is cured by keepFloat32: %o', async (keepFloat32) => {
    expect((await run(graph, { precision, keepFloat32, checkRange: true })).y).toEqual(Array(16).fill(64));
  });
});

test('checkRange lets a mask of −∞ pass, and names an output that does not fit float16', async () => {
  const mask = floats([0, ...Array(7).fill(-Infinity)]);
  const masked = dense([node('Add', ['p', 'mask'], 's'), node('Softmax', 's', 'y')], { constants: { mask } });
  expect((await run(masked, { checkRange: true })).y.slice(0, 2)).toEqual([1, 0]);
  const square = { feeds: { x: halves([256, 1]) }, nodes: [node('Mul', ['x', 'x'], 'y')] };
  await expect(run(square, { checkRange: true })).rejects.toThrow("Mul 'y' left its range");
});

test.each([['q'], [/^q/], [3]])('keepFloat32 refuses %o', async (keepFloat32) => {
  const graph = dense([node('Relu', 'p', 'y')]);
  await expect(run(graph, { keepFloat32 })).rejects.toMatchObject({ code: 'INVALID_SETTING' });
});
