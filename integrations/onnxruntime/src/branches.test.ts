import { OrtSession } from '@sinter/native';
import { findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import { expect, it, onTestFinished, vi } from 'vitest';
import { explain } from './index.js';
import { floats, model, node, noise, onHost, tensor } from './testing/models.js';
import { AS_WRITTEN, expectParity } from './testing/sessions.js';

const branch = (...nodes) => ({ nodes, outputs: nodes.at(-1).output });
const choice = (condition, output, yes, no) => node('If', condition, output, { then_branch: yes, else_branch: no });
const turns = () => [1, 0, 1, 0].map((which) => ({ x: noise([40, 50]), which: tensor('bool', [which], []) }));

it.for([11, 16, 21, 25])('runs an If of opset %i with nothing passing through the host', async (opset) => {
  const nodes = [
    node('Exp', 'x', 'a'),
    choice('which', 'b', branch(node('Add', ['a', 'w'], 'sum')), branch(node('Mul', ['a', 'x'], 'product'))),
    node('Neg', 'b', 'y'),
  ];
  const feedSets = turns();
  const graph = model({ opset, inputs: feedSets[0], constants: { w: noise([40, 50]) }, nodes });
  const session = await expectParity(graph, feedSets);
  const [reads, uploads] = [vi.spyOn(findRuntime(), 'readInto'), vi.spyOn(findRuntime().device, 'upload')];
  onTestFinished(() => vi.restoreAllMocks());
  await session.run(feedSets[0]);
  expect([uploads.mock.calls.length, reads.mock.calls.length]).toEqual([1, 1]);
});

it('takes the branches of a model that is one If without ONNX Runtime, and uploads only what they read', async () => {
  const passing = choice(
    'other',
    'c',
    branch(node('Identity', 'x', 'same')),
    branch(node('Identity', 'small', 'fixed')),
  );
  const nodes = [choice('which', 'y', branch(passing), branch(node('Neg', 'z', 'minus')))];
  const feedSets = [0, 1].flatMap((other) =>
    turns().map((feeds) => ({ ...feeds, z: noise([40, 50]), other: tensor('bool', [other], []) })),
  );
  const graph = model({ inputs: feedSets[0], constants: { small: noise([2, 3]) }, nodes });
  const [throughOrt, uploads] = [vi.spyOn(OrtSession.prototype, 'run'), vi.spyOn(findRuntime().device, 'upload')];
  onTestFinished(() => vi.restoreAllMocks());
  await expectParity(graph, feedSets, { strict: true }, AS_WRITTEN);
  expect(throughOrt).not.toHaveBeenCalled();
  expect(uploads.mock.calls.filter(([, { length }]) => length === 4 * 40 * 50)).toHaveLength(6);
});

it('takes a computed condition, nested branches, and branches that only pass a value on', async () => {
  const inner = choice('which', 'c', branch(node('Identity', 'x', 'same')), branch(node('Identity', 'w', 'fixed')));
  const nodes = [
    node('ReduceSum', 'x', 'total', { keepdims: 0 }),
    node('Less', ['total', 'zero'], 'negative'),
    choice('negative', 'y', branch(inner), branch(node('Neg', 'x', 'minus'))),
  ];
  const feedSets = [-2, 1].flatMap((low) =>
    turns().map((feeds) => ({ ...feeds, x: noise([40, 50], { low, high: low + 1 }) })),
  );
  const constants = { w: noise([40, 50]), zero: floats([0], []) };
  await expectParity(model({ inputs: feedSets[0], constants, nodes }), feedSets, { strict: true }, AS_WRITTEN);
});

it('lets a branch use the CPU provider', async () => {
  const mixed = branch(onHost('x', 'a'), node('Add', ['a', 'x'], 'b'), onHost('b', 'c'));
  const nodes = [choice('which', 'y', mixed, branch(onHost('w', 'd')))];
  const feedSets = turns();
  await expectParity(
    model({ inputs: feedSets[0], constants: { w: noise([40, 50]) }, nodes }),
    feedSets,
    {},
    AS_WRITTEN,
  );
});

it('leaves an If of strings to the CPU provider', async () => {
  const feeds = { x: new ort.Tensor('string', ['a'], [1]), which: tensor('bool', [1], []) };
  const nodes = [choice('which', 'y', branch(node('Identity', 'x', 'a')), branch(node('Identity', 'x', 'b')))];
  const session = await expectParity(model({ inputs: feeds, nodes }), feeds, {});
  expect(explain(session).nodes).toContainEqual(expect.objectContaining({ op: 'If', provider: 'cpu' }));
});

it('keeps one copy of a weight that both branches use, and two of different ones with one name', async () => {
  const feedSets = turns();
  const own = (name) => ({ ...branch(node('Add', ['x', 'w'], name)), constants: { w: noise([40, 50]) } });
  const sharing = { constants: { w: noise([40, 50]) } };
  sharing.nodes = [choice('which', 'y', branch(node('Add', ['x', 'w'], 'a')), branch(node('Mul', ['x', 'w'], 'b')))];
  const taken = [];
  for (const graph of [sharing, { nodes: [choice('which', 'y', own('a'), own('b'))] }]) {
    const { used } = findRuntime().memory();
    await expectParity(model({ inputs: feedSets[0], ...graph }), feedSets);
    taken.push(findRuntime().memory().used - used);
  }
  expect(taken[1]).toBe(2 * taken[0]);
});
