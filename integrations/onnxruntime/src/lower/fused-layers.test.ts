import { expect, it } from 'vitest';
import { fixed, floats, noise, tensor } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const vector = () => fixed(noise([8]));
const WITH_SUM = { outputs: ['y', '', '', 'sum'] };

it.for([[[2, 3, 8]], [[3, 8]]])('the skip norms match with a skip of %j', async ([dims]) => {
  const operands = [noise([2, 3, 8]), noise(dims), vector()];
  await expectOpParity('SkipLayerNormalization@com.microsoft', operands);
  await expectOpParity('SkipLayerNormalization@com.microsoft', [...operands, vector(), vector()], {}, WITH_SUM);
  await expectOpParity(
    'SkipSimplifiedLayerNormalization@com.microsoft',
    [...operands, vector()],
    { epsilon: 0.1 },
    WITH_SUM,
  );
});

it('SimplifiedLayerNormalization matches', async () => {
  await expectOpParity('SimplifiedLayerNormalization', [noise([2, 3, 8]), vector()], {}, { outputs: ['y', 'inverse'] });
  await expectOpParity('SimplifiedLayerNormalization', [noise([2, 3, 8]), noise([3, 8])], { axis: 1 });
});

it('loses no variance to cancellation', async () => {
  const operands = [
    floats([40000, 40001, 40002, 40003], [1, 1, 4]),
    floats([0, 0, 0, 0], [1, 1, 4]),
    floats([1, 1, 1, 1]),
  ];
  const y = await runOp('SkipLayerNormalization@com.microsoft', operands, { epsilon: 1e-5 });
  expectNumbers(numbersOf(y), [-1.34164, -0.44721, 0.44721, 1.34164]);
});

it('accumulates float16 in float32', async () => {
  const filled = (value) => tensor('float16', new Array(1024).fill(value));
  const y = await runOp('SimplifiedLayerNormalization', [filled(10000), filled(1)]);
  expect(new Set(numbersOf(y))).toEqual(new Set([1]));
});

it('EmbedLayerNormalization matches', async () => {
  const ints = (...values) => tensor('int32', values, [2, 3]);
  const [words, places, segments] = [noise([9, 8]), noise([5, 8]), noise([2, 8])].map(fixed);
  const [op, ids] = ['EmbedLayerNormalization@com.microsoft', ints(8, 0, 3, 1, 1, 7)];
  const all = [ids, ints(0, 0, 1, 0, 1, 1), words, places, segments, vector(), vector(), ints(1, 1, 0, 1, 1, 1)];
  await expectOpParity(op, [...all, ints(4, 3, 2, 0, 1, 2)], {}, { outputs: ['y', 'lengths', 'sum'] });
  await expectOpParity(
    op,
    [ids, undefined, words, places, undefined, vector(), vector()],
    {},
    { outputs: ['y', 'lengths'] },
  );
});

it('the GELUs match, each in its own form', async () => {
  const x = noise([3, 8], { low: -4, high: 4 });
  for (const op of ['Gelu', 'FastGelu', 'QuickGelu']) await expectOpParity(`${op}@com.microsoft`, [x]);
  for (const op of ['BiasGelu', 'FastGelu']) await expectOpParity(`${op}@com.microsoft`, [x, vector()]);
  expectNumbers(numbersOf(await runOp('Gelu@com.microsoft', [floats([-3])])), [-0.00404969], 1e-6);
  expectNumbers(numbersOf(await runOp('FastGelu@com.microsoft', [floats([-3])])), [-0.00363739], 1e-6);
});

it.for([
  [[2, 3, 4], [2, 5, 4], { transB: 1, alpha: 0.125 }],
  [[3, 2, 4], [2, 4, 5], { transBatchA: 1 }],
  [[4, 2, 3], [5, 2, 4], { transA: 1, transB: 1, transBatchA: 1, transBatchB: 1 }],
])('FusedMatMul matches: %j × %j, %j', ([a, b, attributes]) =>
  expectOpParity('FusedMatMul@com.microsoft', [noise(a), noise(b)], attributes),
);
