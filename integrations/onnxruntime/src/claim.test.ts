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
  const count = () => findRuntime().stats().fallbacks.Scaler ?? 0;
  const before = count();
  const session = await expectParity(residualNetwork({ mixed: true }), [images(2), images(1)], {});
  const reason = 'Sinter does not implement ai.onnx.ml.Scaler';
  expect(leftOf(session)).toEqual([{ op: 'Scaler', name: 'c', provider: 'cpu', reason }]);
  expect(count() - before).toBe(1);
});

it('names the op under strict', async () => {
  await expect(onSinter(residualNetwork({ mixed: true }), { strict: true })).rejects.toMatchObject({
    code: 'FALLBACK',
    message: expect.stringMatching(/^Scaler 'c' .*does not implement/),
  });
});

it.for([
  ['RoiAlign', [noise([1, 1, 4, 4]), floats([0, 0, 3, 3], [1, 4]), longs([0])], {}, ['y'], /number of samples/],
  ['Conv', [noise([1, 1, 2, 2, 2, 2]), noise([1, 1, 1, 1, 2, 2])], {}, ['y'], /4 spatial axes/],
  ['Cast', [longs([1, 20])], { to: 8 }, ['y'], /'y' has the type string/],
  [
    'Resize',
    [tensor('uint8', [1, 4], [1, 2]), undefined, fixed(floats([1, 2]))],
    { mode: 'linear' },
    ['y'],
    /integers/,
  ],
])('refuses a %s that it would get wrong', async ([op, operands, attributes, outputs, reason]) => {
  const { model, feeds } = single(op, operands, attributes, { outputs });
  const session = await expectParity(model, feeds, {});
  expect(leftOf(session)).toEqual([{ op, name: 'y', provider: 'cpu', reason: expect.stringMatching(reason) }]);
});

/** `largest` is each row's largest element, as int64. */
function fromData(last, constants = {}) {
  const nodes = [
    node('ReduceMax', ['x', 'axes'], 'floats', { keepdims: 0 }),
    node('Cast', 'floats', 'largest', { to: 7 }),
    last,
  ];
  const feedSets = [{ x: floats([1, 0, 4, 2], [2, 2]) }, { x: floats([2, 2, 1, 2], [2, 2]) }];
  return [model({ inputs: feedSets[0], constants: { axes: longs([1]), ...constants }, nodes }), feedSets];
}

it('begins a new partition where a shape comes from tensor data', async () => {
  await expectParity(...fromData(node('Reshape', ['x', 'largest'], 'y')));
});

it('makes one program for all the batches whose longest length is the same', async () => {
  const nodes = [
    node('ReduceMax', 'lengths', 'longest', { keepdims: 0 }),
    node('Range', ['zero', 'longest', 'one'], 'steps'),
    node('Unsqueeze', ['lengths', 'last'], 'ends'),
    node('Less', ['steps', 'ends'], 'y'),
  ];
  const constants = { zero: longs([0], []), one: longs([1], []), last: longs([1]) };
  const inputs = { lengths: { type: 'int64', dims: ['batch'] } };
  const session = await expectParity(model({ inputs, constants, nodes }), { lengths: longs([3, 1]) });
  const before = findRuntime().stats().programsCompiled;
  expect([...(await session.run({ lengths: longs([2, 3]) })).y.data]).toEqual([1, 1, 0, 1, 1, 1]);
  expect(findRuntime().stats().programsCompiled).toBe(before);
});

it('takes a Slice whose starts come from tensor data', async () => {
  await expectParity(...fromData(node('Slice', ['x', 'largest', 'ends'], 'y'), { ends: longs([2, 2]) }));
});

it("folds an exported decoder's shape arithmetic into one program", async () => {
  const constants = {
    zero: longs([0], []),
    one: longs([1], []),
    axis: longs([0]),
    open: longs([-1, -1, 4]),
    table: noise([2000, 4]),
  };
  const nodes = [
    node('Shape', 'x', 'shape'),
    node('Gather', ['shape', 'one'], 'length'),
    node('Range', ['zero', 'length', 'one'], 'positions'),
    node('Gather', ['table', 'positions'], 'embedded'),
    node('Equal', ['open', 'minus'], 'isOpen'),
    node('Where', ['isOpen', 'shape', 'open'], 'target'),
    node('Expand', ['embedded', 'target'], 'spread'),
    node('Add', ['x', 'spread'], 'hidden'),
    node('Einsum', ['hidden', 'hidden'], 'scores', { equation: 'bqd,bkd->bqk' }),
    node('Unsqueeze', ['length', 'axis'], 'side'),
    node('Concat', ['side', 'side'], 'square', { axis: 0 }),
    node('ConstantOfShape', 'square', 'blocked', { value: floats([-1e9]) }),
    node('Trilu', ['blocked', 'one'], 'mask'),
    node('Add', ['scores', 'mask'], 'masked'),
    node('Softmax', 'masked', 'weights'),
    // A size that passes through floats, as a chunk's does.
    node('Cast', 'side', 'real', { to: 1 }),
    node('Sqrt', 'real', 'root'),
    node('Cast', 'root', 'end', { to: 7 }),
    node('Slice', ['weights', 'axis', 'end', 'minus'], 'y'),
  ];
  const inputs = { x: { type: 'float32', dims: ['batch', 'length', 4] } };
  const feedSets = [{ x: noise([2, 5, 4]) }, { x: noise([1, 40, 4]) }];
  const session = await expectParity(
    model({ inputs, constants: { ...constants, minus: longs([-1]) }, nodes }),
    feedSets,
  );
  const before = findRuntime().stats();
  await session.run(feedSets[0]);
  expect(findRuntime().stats()).toMatchObject({
    programsRun: before.programsRun + 1,
    programsCompiled: before.programsCompiled,
  });
});

it('takes the parts of a function that ONNX Runtime inlines', async () => {
  const feeds = { x: noise([2, 3]), like: longs([1]) };
  const nodes = [node('Exp', 'x', 'a'), onHost('a', 'b'), node('CastLike', ['b', 'like'], 'c'), node('Neg', 'c', 'y')];
  const session = await expectParity(model({ inputs: feeds, nodes }), feeds, {}, AS_WRITTEN);
  expect(leftOf(session).map(({ op }) => op)).toEqual(['Scaler']);
  expect(
    explain(session)
      .nodes.map(({ op }) => op)
      .sort(),
  ).toEqual(['Cast', 'Exp', 'Neg', 'Scaler']);
});
