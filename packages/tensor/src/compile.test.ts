import { afterEach, expect, test, vi } from 'vitest';
import * as sn from './index.js';
import { compiledBy, expectClose, list, noise, settledMemory } from './testing/values.js';

afterEach(() => sn.configure({ precision: 'tf32' }));

test('it traces once for each shape, dtype, constant and precision', () => {
  const fn = vi.fn((x, factor) => sn.mul(x, factor));
  const scaled = sn.compile(fn);
  const round = () => {
    expect(list(scaled(sn.tensor([1, 2]), 2))).toEqual([2, 4]);
    expect(list(scaled(sn.tensor([3, 4]), 2))).toEqual([6, 8]);
    expect(list(scaled(sn.tensor([1, 2]), 3))).toEqual([3, 6]);
    expect(scaled(sn.tensor([[1, 2]]), 2).shape).toEqual([1, 2]);
    expect(scaled(sn.tensor([1, 2], { dtype: 'int32' }), 2).dtype).toBe('int32');
  };
  round();
  round();
  expect(fn).toHaveBeenCalledTimes(4);
  sn.configure({ precision: 'fp16' });
  round();
  expect(fn).toHaveBeenCalledTimes(8);
});

test('arguments and results nest, and may repeat or pass through', () => {
  const weight = sn.tensor([10]);
  const f = sn.compile(({ a, rest: [b] }) => {
    const total = sn.add(a, b);
    return { total, others: [total, a, weight, sn.ones([2])], label: 'text' };
  });
  const x = sn.tensor([1]);
  sn.dispose(f({ a: x, rest: [x] }));
  const { total, others, label } = f({ a: x, rest: [sn.tensor([5])] });
  total.dispose();
  expect([others.map(list), label]).toEqual([[[6], [1], [10], [1, 1]], 'text']);
  expect(list(f({ rest: [sn.tensor([7])], a: x }).others[1])).toEqual([1]);
  expect(list(weight)).toEqual([10]);
});

test('a compiled function inside another is inlined', () => {
  const twice = sn.compile((x) => sn.add(x, x));
  const outer = sn.compile((x) => twice(twice(x)));
  expect(compiledBy(() => expect(list(outer(sn.tensor([3])))).toEqual([12]))).toBe(1);
});

test('warming up changes no state, and a replay overwrites no result', () => {
  const step = sn.compile((state) => sn.add(state, 1));
  const states = [sn.zeros([2000])];
  step.warmup(states[0]);
  const compiled = compiledBy(() => {
    for (let i = 0; i < 5; i++) states.push(step(states[i]));
  });
  expect(compiled).toBe(0);
  expect(states.map((state) => list(state)[1999])).toEqual([0, 1, 2, 3, 4, 5]);
});

test('a channels-first block fuses into its convolution, and gives what its ops give', () => {
  sn.configure({ precision: 'fp32' });
  const [filter, mean, weight, bias] = [noise([8, 8, 3, 3]), noise([8]), noise([8]), noise([8])];
  const variance = sn.add(noise([8]), 2);
  const block = (input) => {
    const x = sn.relu(sn.conv2d(input, filter, { padding: 1 }));
    const y = sn.batchNorm(sn.conv2d(x, filter, { padding: 1 }), mean, variance, { weight, bias });
    return sn.relu(sn.add(y, x));
  };
  const x = noise([2, 8, 6, 6]);
  const compiled = sn.compile(block);
  expectClose(compiled(x), block(x));
  expect(compiled.explain(x).map(({ ops }) => ops)).toContain('conv+bias+residual+relu');
});

test('misuse gets a clear error, and leaves things working', () => {
  const x = sn.tensor([1]);
  expect(() => sn.compile((y) => sn.tensor(y.dataSync()))(x)).toThrow('cannot be read while the function is traced');
  expect(() => sn.compile(async (y) => y)(x)).toThrow('not a Promise');
  expect(() => sn.compile((y) => y)(new Float32Array(1))).toThrow('not a Float32Array');
  const cycle = [];
  cycle.push(cycle);
  expect(() => sn.compile((y) => y)(cycle)).toThrow('contains itself');
  let leaked = x;
  const f = sn.compile((y) => {
    leaked = y;
    return sn.neg(y);
  });
  expect(list(f(x))).toEqual([-1]);
  expect(() => sn.neg(leaked)).toThrow('disposed');
  f.dispose();
  expect(() => f(x)).toThrow('a compiled function was used after it was disposed');
});

test('the cache is bounded, and disposing frees the weights', async () => {
  const before = await settledMemory();
  const weight = noise([100_000]);
  const fn = vi.fn((x, _tag) => sn.add(x, weight));
  const f = sn.compile(fn);
  for (const tag of [...Array(33).keys(), 32, 0]) sn.scope(() => void f(sn.tensor([1]), tag));
  expect(fn).toHaveBeenCalledTimes(34);
  weight.dispose();
  expect(sn.stats().memory.used).toBeGreaterThanOrEqual(before + 400_000);
  f.dispose();
  expect(sn.stats().memory.used).toBeLessThan(before + 40_000);
});
