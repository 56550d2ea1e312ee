import { ReferenceDevice } from '@sinter/cpu';
import { beforeAll, describe, expect, test } from 'vitest';
import { CASES, checkCase, graphOf, randomGraph, randomRows } from '../../../cpu/src/testing/cases.js';
import { adam } from '../../../cpu/src/testing/fusion-cases.js';
import * as s from '../index.js';
import { checkStep, graphFor, seeds, stepsOf, tensor, weight } from '../testing/graphs.js';

const stepsIn = (graph, precision) => {
  const { prepare, main } = s.complete(s.compileGraph(graph, precision));
  return [...(prepare?.program.steps ?? []), ...main.program.steps];
};

test('every step has a form that a device can generate', () => {
  for (const [i, testCase] of [
    ...CASES,
    ...seeds(300).flatMap((seed) => [randomGraph(seed), randomRows(seed)]),
  ].entries()) {
    for (const step of stepsIn(graphOf(testCase), s.PRECISIONS[i % 4])) checkStep(step, testCase.name);
  }
});

test('a program is plain data', () => {
  const compilation = s.complete(
    s.compileGraph(graphOf(CASES.find(({ name }) => name.includes('residual block'))), 'fp16'),
  );
  expect(structuredClone(compilation)).toStrictEqual(compilation);
});

describe('a channels-first residual block', () => {
  const block = CASES.find(({ name }) => name.includes('residual block'));

  test.each([
    ['fp32', 1e-6],
    ['tf32', 1e-6],
    ['fp16', 2e-3],
    ['bf16', 2e-2],
  ])('has fused convolutions in %s', (precision, tolerance) => {
    checkCase(new ReferenceDevice(), block, { precision, tolerance });
    const ops = s
      .complete(s.compileGraph(graphOf(block), precision))
      .main.program.steps.map(({ body }) => s.describeStep(body).ops);
    expect(ops).toEqual([
      expect.stringContaining('transpose'),
      'conv+bias+relu',
      // The mean reads the residual sum in float32, so in 16 bits it adds the terms itself.
      ...(precision.endsWith('16')
        ? ['conv+bias', expect.stringContaining('add+maximum+sum')]
        : ['conv+bias+residual+relu', expect.stringContaining('sum')]),
    ]);
  });
});

test('each output gets memory of its own, and an unused parameter is left out', () => {
  const [unused, x] = [tensor([3]), tensor([3])];
  const y = s.neg(x);
  const { program, inputs } = s.complete(
    s.compileGraph({ parameters: [unused, x], outputs: [x, y, s.reshape(y, [3, 1])] }, 'fp32'),
  ).main;
  const written = program.steps.flatMap(({ outputs }) => outputs.map((id) => program.buffers[id].place.index));
  expect([inputs, written.sort(), program.arenaBytes]).toEqual([[1], [0, 1, 2], 0]);
});

test('a deep network needs an arena of two activations', () => {
  let y = tensor([8, 8]);
  for (let i = 0; i < 10; i++) y = s.relu(s.matmul(y, weight([8, 8])));
  expect(stepsOf(y)).toEqual(Array(10).fill('matmul+relu'));
  expect(s.complete(s.compileGraph(graphFor(y), 'fp32')).main.program.arenaBytes).toBe(512);
});

test('a bucket is the next of 1, 2, 3, 4, 6, 8, 12 …', () => {
  expect([1, 2, 3, 4, 5, 7, 8, 9, 13, 17, 1025].map(s.bucketOf)).toEqual([1, 2, 3, 4, 6, 8, 8, 12, 16, 24, 1536]);
});

describe('compiling takes time in proportion to size, and no recursion', () => {
  const repeat = (count, step) => s.axesUpTo(count).reduce(step, tensor([4, 4]));

  function training(nodes) {
    const rate = s.exp(tensor([]));
    const layers = [];
    let y = tensor([4, 4]);
    for (let i = 0; i < nodes / 38; i++) {
      layers.push({ x: y, w: tensor([4, 4]) });
      y = s.tanh(s.matmul(y, layers[i].w));
    }
    return layers.reverse().flatMap(({ x, w }) => {
      const gradient = s.matmul(x, y, { transposeA: true });
      y = s.mul(s.matmul(y, w, { transposeB: true }), s.sub(1, s.square(x)));
      return adam(w, gradient, tensor(w.shape), tensor(w.shape), rate);
    });
  }

  const shapes = {
    'a chain of views': (nodes) => [repeat(nodes / 2, (y) => s.reverse(s.transpose(y, [1, 0]), [0]))],
    'a chain of reshapes': (nodes) => [repeat(nodes, (y, i) => s.reshape(y, i % 2 ? [16] : [2, 8]))],
    'one value with many users': (nodes) => {
      const shared = s.exp(tensor([4]));
      return [repeat(nodes, (y) => s.add(y, shared))];
    },
    'values that are all alive at once': (nodes) => {
      const kept = [tensor([4])];
      for (let i = 0; i < nodes / 2; i++) kept.push(s.scan('sum', kept[i], 0));
      return [kept.reduceRight((total, y) => s.add(total, y))];
    },
  };

  /** Processor time, which other processes do not stretch. */
  function millisecondsFor(outputs) {
    const graph = graphFor(...outputs);
    const start = process.cpuUsage();
    s.complete(s.compileGraph(graph, 'tf32'));
    return process.cpuUsage(start).user / 1000;
  }

  const NODES = 100_000;
  let plainChain = 0;
  beforeAll(() => {
    plainChain = millisecondsFor([repeat(NODES, (y) => s.tanh(y))]);
  });

  test('a chain of 100,000 ops, and a training step of 10,000', () => {
    expect(plainChain).toBeLessThan(15_000);
    expect(millisecondsFor(training(10_000))).toBeLessThan(2000);
  });

  test.each(Object.entries(shapes))('%s costs about as much as a plain chain', (_, build) => {
    expect(millisecondsFor(build(NODES))).toBeLessThan(4 * plainChain);
  });
});
