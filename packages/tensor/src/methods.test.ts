import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import * as sn from './index.js';
import { list } from './testing/values.js';

test('ops chain as methods, on variables too, and under grad and compile', () => {
  const x = sn.variable(sn.tensor([1, 2, 3]));
  expect(list(x.mul(2).add(1).sum())).toEqual([15]);
  expect(list(sn.compile(sn.grad((y) => y.square().sum()))(x))).toEqual([2, 4, 6]);
  expect(list(x.topk(1).indices)).toEqual([2]);
  expect(list(x.dropout(1))).toEqual([0, 0, 0]);
  expect(() => x.reshape([2])).toThrow(/^reshape: /);
  expect(['zeros', 'concat', 'grad'].filter((name) => name in x)).toEqual([]);
});

test('toArray nests the elements, and refuses what a number cannot hold', async () => {
  const x = sn.arange(6).reshape([2, 1, 3]);
  expect([x.ndim, await x.toArray()]).toEqual([3, [[[0, 1, 2]], [[3, 4, 5]]]]);
  expect(await sn.tensor(5n).toArray()).toBe(5);
  expect(await sn.zeros([2, 0, 3]).toArray()).toEqual([[], []]);
  await expect(sn.tensor([2n ** 60n + 1n]).toArray()).rejects.toThrow(/toArray: a number cannot hold/);
  expect(() => sn.zeros([2 ** 30, 0]).toArray()).toThrow(/too many/);
});

test.each([
  ['bool', 'float16', 'float16'],
  ['int64', 'bfloat16', 'bfloat16'],
  ['int32', 'int64', 'int64'],
  ['uint8', 'int16', 'int16'],
  ['bool', 'int8', 'int8'],
])('%s with %s gives %s', (a, b, common) => {
  const [x, y] = [sn.ones([1], a), sn.ones([1], b)];
  const results = [x.add(y), y.mul(x), sn.concat([x, y]), sn.where(x.equal(y), x, y)];
  expect(results.map(({ dtype }) => dtype)).toEqual([common, common, common, common]);
});

test('dtypes of which neither holds the other do not meet, and an update does not promote its target', () => {
  expect(() => sn.ones([1], 'float16').add(sn.ones([1]))).toThrow(/float16.*float32/);
  expect(() => sn.ones([1], 'int8').add(sn.ones([1], 'uint8'))).toThrow(/int8.*uint8/);
  expect(() => sn.arange(2).scatter(sn.arange(1), 0.5)).toThrow(/must be int32 too/);
});

test('methods, elements and nested parameters have precise types', () => {
  const [tsc, program] = ['../../../node_modules/.bin/tsc', 'testing/typed-program.ts'].map((path) =>
    fileURLToPath(new URL(path, import.meta.url)),
  );
  const flags =
    '--ignoreConfig --noEmit --strict --module nodenext --target es2023 --lib es2023,esnext.disposable --types node';
  const { stdout, status } = spawnSync(tsc, [...flags.split(' '), program], { encoding: 'utf8' });
  expect([stdout, status]).toEqual(['', 0]);
});
