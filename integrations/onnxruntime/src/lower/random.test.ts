import { expect, it } from 'vitest';
import { explain, warmup } from '../index.js';
import { fixed, floats, longs, model, node, noise, single, tensor } from '../testing/models.js';
import { compilesSince, expectNumbers, numbersOf, onCpu, onSinter, pinsOf, runOp } from '../testing/sessions.js';

const COUNT = 4000;
const open = { declare: (name, { dims }) => dims.map((_, axis) => `${name}_axis${axis}`) };
const meanOf = (numbers) => numbers.reduce((total, x) => total + Number(x), 0) / numbers.length;

/** Within five standard errors. Each such test has a seed, so it cannot fail by chance. */
function expectMean(numbers, mean, deviation) {
  expect(Math.abs(meanOf(numbers) - mean)).toBeLessThanOrEqual((5 * deviation) / Math.sqrt(numbers.length));
}
const expectShare = (numbers, test, share) => expectMean(numbers.map(test), share, Math.sqrt(share * (1 - share)));

it.for([
  ['RandomNormal', [], { shape: [2, COUNT / 2] }, 'float32'],
  ['RandomNormalLike', [noise([2, COUNT / 2], { type: 'int32' })], { dtype: 11 }, 'float64'],
])('%s has its mean, its deviation and its tails', async ([op, operands, attributes, type]) => {
  const y = await runOp(op, operands, { ...attributes, mean: 3, scale: 2, seed: 0.5 });
  expect([y.type, y.dims]).toEqual([type, [2, COUNT / 2]]);
  expectMean(numbersOf(y), 3, 2);
  expectShare(numbersOf(y), (x) => Math.abs(x - 3) < 2, 0.6827);
  expectShare(numbersOf(y), (x) => x > 7, 0.02275);
});

it.for([
  ['RandomUniform', [], { shape: [COUNT] }, 'float32'],
  ['RandomUniformLike', [noise([COUNT], { type: 'float16' })], {}, 'float16'],
])('%s covers its range evenly', async ([op, operands, attributes, type]) => {
  const y = await runOp(op, operands, { ...attributes, low: -1, high: 3, seed: 0.5 });
  expect([y.type, y.dims]).toEqual([type, [COUNT]]);
  expectShare(numbersOf(y), (x) => x >= -1 && x <= 3, 1);
  for (const bound of [0, 1, 2]) expectShare(numbersOf(y), (x) => x < bound, (bound + 1) / 4);
});

it('Bernoulli gives 1 with the chance that it is given', async () => {
  const chances = [0, 0.1, 0.7, 1];
  const x = floats(Array.from({ length: COUNT }, (_, i) => chances[i % 4]));
  const y = numbersOf(await runOp('Bernoulli', [x], { dtype: 6, seed: 0.5 }));
  chances.forEach((chance, at) => {
    expectShare(
      y.filter((_, i) => i % 4 === at),
      (draw) => draw === 1,
      chance,
    );
  });
});

it("Multinomial draws from each row's softmax, as the CPU provider does", async () => {
  const logits = floats([0, Math.log(3), -Infinity, Math.log(4), 50, Number.NaN, 50, Infinity], [2, 4]);
  const { model, feeds } = single('Multinomial', [logits], { sample_size: COUNT, dtype: 7, seed: 0.5 }, open);
  for (const session of [await onSinter(model, { strict: true }), await onCpu(model)]) {
    const { y } = await session.run(feeds);
    expect([y.type, y.dims]).toEqual(['int64', [2, COUNT]]);
    [1 / 8, 3 / 8, 0, 1 / 2, 1 / 2, 0, 1 / 2, 0].forEach((share, i) => {
      expectShare(
        numbersOf(y).slice((i >> 2) * COUNT, ((i >> 2) + 1) * COUNT),
        (draw) => draw === BigInt(i % 4),
        share,
      );
    });
  }
});

it('Dropout drops its share and scales the rest, in the runs that train', async () => {
  const x = noise([COUNT]);
  const operands = [x, floats([0.25], []), tensor('bool', [1], [])];
  const { model, feeds } = single('Dropout', operands, { seed: 1 }, { ...open, outputs: ['y', 'mask'] });
  const session = await onSinter(model, { strict: true });
  const { y, mask } = await session.run(feeds);
  expectShare(numbersOf(mask), (kept) => !kept, 0.25);
  expectNumbers(
    numbersOf(y),
    numbersOf(x).map((each, i) => (mask.data[i] * each) / 0.75),
  );
  const resting = await session.run({ ...feeds, x2: tensor('bool', [0], []) });
  expect([resting.y.data, meanOf(resting.mask.data)]).toEqual([x.data, 1]);
  await expect(session.run({ ...feeds, x1: floats([1], []) })).rejects.toThrow(
    /the ratio must be at least 0, and below 1/,
  );
  const halved = await runOp('Dropout', [x, undefined, fixed(tensor('bool', [1], []))], { seed: 1 });
  expectShare(numbersOf(halved), (each) => each === 0, 0.5);
});

/** Each node's draws in each of some runs, as text. */
async function drawsOf(attributes, { runs = 3, isWarm = false } = {}) {
  const nodes = ['y', 'z'].map((name) => node('RandomUniformLike', 'x', name, attributes));
  const session = await onSinter(
    model({ inputs: { x: { type: 'float32', dims: ['n'] } }, nodes, outputs: ['y', 'z'] }),
    { strict: true },
  );
  const feeds = { x: noise([6]) };
  if (isWarm) await warmup(session, feeds);
  const draws = [];
  for (let run = 0; run < runs; run++)
    draws.push(Object.values(await session.run(feeds)).map(({ data }) => data.join()));
  return draws;
}

it('draws anew for each node, run and session, and after a warm-up too', async () => {
  const draws = [await drawsOf({}), await drawsOf({}, { runs: 8, isWarm: true })].flat(2);
  expect(new Set(draws).size).toBe(2 * (3 + 8));
});

it('repeats its runs for a seed, and not for another', async () => {
  const draws = await drawsOf({ seed: 1.5 });
  expect(await drawsOf({ seed: 1.5 })).toEqual(draws);
  expect(new Set([...draws, ...(await drawsOf({ seed: 2.5 }))].map(([y]) => y)).size).toBe(6);
});

it.for([
  ['RandomNormalLike', {}],
  ['Bernoulli', {}],
  ['Multinomial', { sample_size: 3 }],
])('%s serves every size from one program', async ([op, attributes]) => {
  const session = await onSinter(single(op, [noise([2, 5])], attributes, open).model, { strict: true });
  await session.run({ x0: noise([2, 5]) });
  const compiled = compilesSince(session);
  const { y } = await session.run({ x0: noise([7, 9]) });
  expect([y.dims, compiled(), pinsOf(session)]).toEqual([[7, attributes.sample_size ?? 9], 0, []]);
});

it('takes a size that is drawn as data', async () => {
  const nodes = [
    node('RandomUniform', [], 'drawn', { shape: [1], low: 1, high: 9, seed: 0.5 }),
    node('Cast', 'drawn', 'size', { to: 7 }),
    node('Expand', ['one', 'size'], 'y'),
  ];
  const session = await onSinter(model({ constants: { one: longs([1]) }, nodes, outputs: ['y', 'size'] }), {
    strict: true,
  });
  const sizes = new Set();
  for (let run = 0; run < 6; run++) {
    const { y, size } = await session.run({});
    expect(y.dims).toEqual([Number(size.data[0])]);
    sizes.add(y.dims[0]);
  }
  expect([sizes.size > 1, explain(session).nodes.every(({ provider }) => provider === 'sinter')]).toEqual([true, true]);
});
