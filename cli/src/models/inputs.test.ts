import { expect, test } from 'vitest';
import { resolveInputs } from './inputs.js';
import { makeRequest } from './requests.js';

const SPECS = [
  { name: 'ids', dtype: 'int64', shape: ['batch', 'length'] },
  { name: 'pixels', dtype: 'float32', shape: ['', 3, ''] },
];
const resolve = ({ dim = { length: 5 }, shape = { pixels: [4, 3, 9] } }, specs = SPECS) =>
  resolveInputs(specs, { batch: 2, dim: new Map(Object.entries(dim)), shape: new Map(Object.entries(shape)) });

test('open sizes come from --shape, then --dim, then --batch', () => {
  expect(resolve({}).map(({ shape }) => String(shape))).toEqual(['2,5', '4,3,9']);
  expect(resolve({ dim: { batch: 7, length: 1 } })[0].shape).toEqual([7, 1]);
});

test('an axis with no name is called after its input', () => {
  expect(resolve({ dim: { length: 0, 'pixels:2': 8 }, shape: {} }).map(({ shape }) => String(shape))).toEqual([
    '2,0',
    '2,3,8',
  ]);
});

test("a real input gives its sizes to the others, and must fit the model's", () => {
  const specs = [...SPECS, { name: 'mask', dtype: 'int64', shape: ['batch', 'length'] }];
  const real = (name, shape) => ({ name, shape, dtype: 'int64', data: new BigInt64Array(6) });
  const dim = new Map([['pixels:2', 4]]);
  expect(resolveInputs(specs, { dim }, [real('ids', [2, 3])])[2].shape).toEqual([2, 3]);
  expect(() => resolveInputs(specs, { dim }, [real('ids', [6])])).toThrow("--input gives [6] for the input 'ids'");
  expect(() => resolveInputs(specs, { dim }, [real('pixels', [1, 3, 2])])).toThrow('but --dim gives pixels:2=4');
});

test('each request draws a size from a range, once for all the axes of its name', () => {
  const specs = ['ids', 'mask'].map((name) => ({ name, dtype: 'int32', shape: ['batch', 'length'] }));
  const inputs = resolveInputs(specs, { batch: { min: 1, max: 3 }, dim: new Map([['length', { min: 5, max: 6 }]]) });
  const shapes = Array.from({ length: 60 }, (_, seed) => makeRequest(inputs, seed).map(({ shape }) => String(shape)));
  expect(shapes.filter(([ids, mask]) => ids !== mask)).toEqual([]);
  expect([...new Set(shapes.flat())].sort()).toEqual(['1,5', '1,6', '2,5', '2,6', '3,5', '3,6']);
});

test.each([
  [{ dim: {} }, /'ids' is \[batch,length\]: add --dim length=SIZE/],
  [{ dim: {}, shape: {} }, /'pixels' is \[pixels:0,3,pixels:2\]: add --dim length=SIZE --dim pixels:2=SIZE,/],
  [{ dim: { len: 1 } }, /'len', which the model lacks: it has batch, length, pixels:0, pixels:2/],
  [{ shape: { pixel: [1] } }, /it has ids, pixels/],
  [{ shape: { pixels: [1, 4, 9] } }, /gives \[1,4,9\] for the input 'pixels'/],
  [{ dim: { length: 999_999_999 } }, /would take 16000 MB/],
])('%j is refused', (sizes, message) => {
  expect(() => resolve(sizes)).toThrow(message);
});

test('inputs differ by seed, and stay in ranges that any model takes', () => {
  const inputs = [
    { name: 'ids', dtype: 'int64', shape: [70000] },
    { name: 'attention_mask', dtype: 'int32', shape: [9] },
  ];
  const [[ids, mask], [others]] = [0, 1].map((seed) => makeRequest(inputs, seed));
  expect([new Set(ids.data.subarray(-50)), new Set(mask.data)]).toEqual([new Set([0n, 1n]), new Set([1])]);
  expect(others.data.subarray(0, 50)).not.toEqual(ids.data.subarray(0, 50));
});
