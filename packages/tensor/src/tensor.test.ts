import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import * as sn from './index.js';
import { compiledBy, list, noise, settledMemory } from './testing/values.js';

test('the opening example', async () => {
  const y = sn.relu(
    sn.matmul(
      sn.tensor([
        [1, -2],
        [3, 4],
      ]),
      sn.tensor([[5], [6]]),
    ),
  );
  expect(await y.data()).toEqual(new Float32Array([0, 39]));
  expect([y.shape, y.dtype, y.size]).toEqual([[2, 1], 'float32', 2]);
});

test('neither the source nor a read shares memory with the tensor', () => {
  const source = new Float32Array([1, 2]);
  const x = sn.tensor(source);
  source[0] = 9;
  x.dataSync()[1] = 9;
  expect(list(x)).toEqual([1, 2]);
  expect(() => x.shape.push(1)).toThrow(TypeError);
});

test('disposing spares pending work, reads under way and aliases', async () => {
  const x = noise([2000]);
  const expected = list(x);
  const [same, negated, read] = [sn.reshape(x, [2000]), sn.neg(x), x.data()];
  x[Symbol.dispose]();
  x.dispose();
  expect(() => sn.neg(x)).toThrow('neg: a float32[2000] was used after it was disposed');
  await expect(x.data()).rejects.toMatchObject({ code: 'DISPOSED' });
  expect(list(same)).toEqual(expected);
  expect(list(negated)).toEqual(expected.map((value) => -value));
  expect(Array.from(await read)).toEqual(expected);
});

test('printing', () => {
  expect(inspect(sn.tensor([0.1, 2]))).toBe('Tensor float32[2] [0.1, 2]');
  expect(
    inspect(
      sn.tensor([
        [1, -20],
        [3, 4],
      ]),
    ),
  ).toBe('Tensor float32[2,2]\n[[  1, -20],\n [  3,   4]]');
  expect(`${sn.tensor(true)}`).toBe('Tensor bool[] true');
  const long = sn.tensor(Int32Array.from({ length: 5000 }, (_, i) => i));
  expect(inspect(long)).toBe('Tensor int32[5000] [0, 1, 2, ..., 4997, 4998, 4999]');
  long.dispose();
  expect(inspect(long)).toBe('Tensor int32[5000] (disposed)');
});

test('a scope keeps only what it returns, and frees everything when it throws', () => {
  const outer = sn.tensor([1]);
  let inner = outer;
  const result = sn.scope(() => {
    inner = sn.scope(() => sn.add(outer, 1));
    return { nested: [new Map([['y', sn.mul(inner, 3)]])], outer };
  });
  expect([inner.disposed, outer.disposed]).toEqual([true, false]);
  expect(list(result.nested[0].get('y'))).toEqual([6]);
  const failing = () => {
    inner = sn.neg(outer);
    throw new Error('stop');
  };
  expect(() => sn.scope(failing)).toThrow('stop');
  expect(inner.disposed).toBe(true);
  expect(() => sn.scope(async () => outer)).toThrow('scope: it takes a synchronous function');
});

test('the outermost scope and a read outside any scope send work; an inner scope does not', () => {
  const x = noise([8]);
  sn.scope(() => {
    const y = sn.scope(() => sn.exp(x));
    expect(sn.stats().pendingNodes).toBeGreaterThan(0);
    return y;
  });
  expect(sn.stats().pendingNodes).toBe(0);
  const [first] = [sn.exp(x), sn.neg(x)];
  first.dataSync();
  expect(sn.stats().pendingNodes).toBe(0);
});

test('numbers and batch offsets that change compile nothing new', () => {
  const x = noise([40, 64]);
  const data = list(x);
  const step = (i) => sn.scope(() => sn.add(sn.mul(sn.slice(x, 0, i, i + 4), i), sn.full([64], i + 0.5)));
  step(1);
  const compiled = compiledBy(() => {
    for (let i = 2; i < 30; i++) expect(list(step(i))[0]).toBeCloseTo(data[64 * i] * i + i + 0.5, 4);
  });
  expect(compiled).toBe(0);
});

test('forgotten tensors and compiled functions are freed by the finaliser', async () => {
  const before = await settledMemory();
  (() => {
    for (let i = 0; i < 10; i++) {
      const weight = sn.scope(() => sn.exp(noise([10_000])));
      sn.compile((x) => sn.mul(x, weight))(noise([10_000]));
    }
  })();
  expect(sn.stats().memory.used).toBeGreaterThan(before + 800_000);
  expect(await settledMemory()).toBeLessThan(before + 40_000);
});

test('explain and profile name each step', () => {
  const [x, weight, bias] = [noise([32, 64]), noise([16, 64]), noise([16])];
  const work = () => sn.relu(sn.linear(x, weight, bias));
  expect(sn.explain(work).map(({ ops }) => ops)).toEqual(['matmul+bias+relu']);
  expect(sn.profile(work).steps[0].milliseconds).toBeGreaterThan(0);
  expect(sn.explain(work)[0].engine === 'reference').toBe(sn.device().kind === 'cpu');
});

test('a tensor does not pass for a number, and its JSON is only its type', async () => {
  const x = sn.tensor(2);
  expect(() => x < 3).toThrow('it is not a number');
  expect(`${x}`).toBe('Tensor float32[] 2');
  expect(JSON.stringify(x)).toBe('{"dtype":"float32","shape":[]}');
  expect(() => new sn.Tensor([1, 2], [2])).toThrow('no public constructor');
  expect(await sn.tensor(2n ** 60n).item()).toBe(2 ** 60);
  await expect(sn.tensor(2n ** 60n + 1n).item()).rejects.toThrow('a number cannot hold 1152921504606846977');
});
