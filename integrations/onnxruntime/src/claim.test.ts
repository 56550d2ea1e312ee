import { findRuntime } from '@sinter/runtime';
import { expect, it } from 'vitest';
import { convexGroups } from './claim.js';
import { explain } from './index.js';
import { fixed, floats, longs, model, node, noise, onHost, single, tensor } from './testing/models.js';
import { images, residualNetwork } from './testing/networks.js';
import { AS_WRITTEN, expectParity, onSinter } from './testing/sessions.js';

const leftOf = (session) => explain(session).nodes.filter(({ provider }) => provider === 'cpu');
const step = (inputs, output, implicitInputs = []) => ({ inputs, outputs: [output], implicitInputs });

it('never groups nodes that have an unclaimed one between them', () => {
  const diamond = [step(['x'], 'a'), step(['a'], 'b'), step(['a'], 'c'), step(['b', 'c'], 'd')];
  expect(convexGroups(diamond, [true, false, true, true])).toEqual([[0, 2], [3]]);
  const throughSubgraph = [step(['x'], 'a'), step(['x'], 'b', ['a']), step(['a', 'b'], 'c')];
  expect(convexGroups(throughSubgraph, [true, false, true])).toEqual([[0], [2]]);
});

it('takes a whole network, shape arithmetic included, as one program', async () => {
  const session = await expectParity(residualNetwork(), [images(1), images(3)]);
  const before = findRuntime().stats().programsRun;
  await session.run(images(3));
  expect(findRuntime().stats().programsRun - before).toBe(1);
  expect(leftOf(session)).toEqual([]);
});

it('leaves an unknown op to the CPU provider, counts it and says why', async () => {
  const count = () => findRuntime().stats().fallbacks.QuickGelu ?? 0;
  const before = count();
  const session = await expectParity(residualNetwork({ mixed: true }), [images(2), images(1)], {});
  const reason = 'Sinter does not implement com.microsoft.QuickGelu';
  expect(leftOf(session)).toEqual([{ op: 'QuickGelu', name: 'c', provider: 'cpu', reason }]);
  expect(count() - before).toBe(1);
});

it('names the op under strict', async () => {
  await expect(onSinter(residualNetwork({ mixed: true }), { strict: true })).rejects.toMatchObject({
    code: 'FALLBACK',
    message: expect.stringMatching(/^QuickGelu 'c' .*does not implement/),
  });
});

const vector = () => fixed(floats([1, 2]));

it.for([
  ['MaxPool', [noise([1, 1, 4])], { kernel_shape: [2] }, ['y', 'at'], /Indices/],
  ['Conv', [noise([1, 1, 2, 2, 2, 2]), noise([1, 1, 1, 1, 2, 2])], {}, ['y'], /4 spatial axes/],
  ['Cast', [longs([1, 20])], { to: 8 }, ['y'], /'y' has the type string/],
  [
    'BatchNormalization',
    [noise([3, 2]), vector(), vector(), vector(), vector()],
    { training_mode: 1 },
    ['y', 'mean', 'variance'],
    /training/,
  ],
  ['Dropout', [noise([3]), floats([0], []), tensor('bool', [1], [])], {}, ['y'], /training/],
])('refuses a %s that it would get wrong', async ([op, operands, attributes, outputs, reason]) => {
  const { model, feeds } = single(op, operands, attributes, { outputs });
  const session = await expectParity(model, feeds, {});
  expect(leftOf(session)).toEqual([{ op, name: 'y', provider: 'cpu', reason: expect.stringMatching(reason) }]);
});

it('refuses a node whose shape comes from tensor data', async () => {
  const nodes = [
    node('ReduceMax', ['x', 'axes'], 'largest', { keepdims: 0 }),
    node('Cast', 'largest', 'shape', { to: 7 }),
    node('Reshape', ['x', 'shape'], 'y'),
  ];
  const feedSets = [{ x: floats([1, 0, 4, 2], [2, 2]) }, { x: floats([2, 2, 1, 2], [2, 2]) }];
  const session = await expectParity(
    model({ inputs: feedSets[0], constants: { axes: longs([1]) }, nodes }),
    feedSets,
    {},
  );
  expect(leftOf(session)).toMatchObject([{ op: 'Reshape', reason: expect.stringContaining('from tensor data') }]);
});

it('takes the parts of a function that ONNX Runtime inlines', async () => {
  const feeds = { x: noise([2, 3]), like: longs([1]) };
  const nodes = [node('Exp', 'x', 'a'), onHost('a', 'b'), node('CastLike', ['b', 'like'], 'c'), node('Neg', 'c', 'y')];
  const session = await expectParity(model({ inputs: feeds, nodes }), feeds, {}, AS_WRITTEN);
  expect(leftOf(session).map(({ op }) => op)).toEqual(['QuickGelu']);
  expect(
    explain(session)
      .nodes.map(({ op }) => op)
      .sort(),
  ).toEqual(['Cast', 'Exp', 'Neg', 'QuickGelu']);
});
