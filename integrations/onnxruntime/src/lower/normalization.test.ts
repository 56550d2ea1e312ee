import { expect, it } from 'vitest';
import { fixed, floats, noise, tensor } from '../testing/models.js';
import { expectNumbers, expectOpParity, numbersOf, runOp } from '../testing/sessions.js';

const vectors = (count, length) => Array.from({ length: count }, () => fixed(noise([length], { low: 0.5, high: 2 })));

it.for([[[4, 3]], [[2, 3, 5]], [[2, 3, 4, 5]], [[1, 3, 2, 2, 3]]])('BatchNormalization matches: %j', ([shape]) =>
  expectOpParity('BatchNormalization', [noise(shape), ...vectors(4, 3)], { epsilon: 0.01 }),
);

it('InstanceNormalization matches', () =>
  expectOpParity('InstanceNormalization', [noise([2, 3, 4, 5]), ...vectors(2, 3)]));

it('LayerNormalization matches', async () => {
  await expectOpParity('LayerNormalization', [noise([2, 3, 5]), ...vectors(2, 5)]);
  await expectOpParity('LayerNormalization', [noise([2, 3, 5]), noise([3, 5])], { axis: 1 });
});

it.for([3, 5, 17])('LRN matches with a window of %i', (size) =>
  expectOpParity('LRN', [noise([2, 7, 3, 2])], { size, alpha: 0.5, beta: 0.6, bias: 2 }),
);

it.for(['Softmax', 'LogSoftmax'])('%s matches, before and after opset 13', async (op) => {
  for (const opset of [11, 13]) {
    for (const attributes of [{}, { axis: 0 }, { axis: -2 }]) {
      await expectOpParity(op, [noise([2, 3, 4], { low: 990, high: 1000 })], attributes, { opset });
    }
  }
});

it("divides LRN's alpha by the window", async () => {
  const y = await runOp('LRN', [floats([1, 2, 3], [1, 3, 1, 1])], { size: 3, bias: 1, alpha: 1, beta: 0.5 });
  expectNumbers(numbersOf(y), [0.61237, 0.84017, 1.29904]);
});

it('normalises more than 65,535 rows', async () => {
  const statistics = [1, 0, 1, 4].map((value) => fixed(floats([value, value])));
  const y = await runOp('BatchNormalization', [floats(new Array(140000).fill(3), [70000, 2, 1, 1]), ...statistics]);
  expectNumbers([...new Set(numbersOf(y))], [0.99999875], 3e-7);
});

it('loses no variance to a large mean', async () => {
  const x = floats([40000, 40001, 40002, 40003], [1, 1, 4]);
  const expected = [-1.34164, -0.44721, 0.44721, 1.34164];
  expectNumbers(numbersOf(await runOp('LayerNormalization', [x, floats([1, 1, 1, 1])])), expected);
  expectNumbers(numbersOf(await runOp('InstanceNormalization', [x, floats([1]), floats([0])])), expected);
});

it('loses no variance to a large mean in a batch or a group', async () => {
  const x = floats([40000, 40001, 40002, 40003], [1, 1, 4]);
  const [one, zero, expected] = [floats([1]), floats([0]), [-1.34164, -0.44721, 0.44721, 1.34164]];
  const outputs = ['y', 'mean', 'variance'];
  const batch = await runOp('BatchNormalization', [x, one, zero, zero, one], { training_mode: 1 }, { outputs });
  expectNumbers(numbersOf(batch), expected);
  expectNumbers(numbersOf(await runOp('GroupNormalization', [x, one, zero], { num_groups: 1 })), expected);
});

it('gives ones for the RMS norm of float16 values whose squares overflow', async () => {
  const all = (value) => new Array(1024).fill(value);
  const y = await runOp(
    'RMSNormalization',
    [tensor('float16', all(10000)), tensor('float16', all(1))],
    {},
    { opset: 23 },
  );
  expect(numbersOf(y)).toEqual(all(1));
});

it('takes an LRN window that is wider than the channels', async () => {
  const y = await runOp('LRN', [floats([1, 2, 3], [1, 3, 1, 1])], { size: 17, bias: 1, alpha: 1, beta: 0.5 });
  expectNumbers(
    numbersOf(y),
    [1, 2, 3].map((x) => x / Math.sqrt(1 + 14 / 17)),
  );
});

it('accumulates float16 in float32', async () => {
  const x = tensor(
    'float16',
    Array.from({ length: 1024 }, (_, i) => (i % 2 ? 10000 : -10000)),
  );
  const y = await runOp('LayerNormalization', [x, tensor('float16', new Array(1024).fill(1))]);
  expect(numbersOf(y)).toEqual(numbersOf(x).map(Math.sign));
});
