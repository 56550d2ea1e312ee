import { expect, test } from 'vitest';
import { makeInputs, resolveInputs } from './inputs.js';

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

test.each([
  [{ dim: {} }, /'ids' is \[batch,length\]: add --dim length=SIZE/],
  [{ shape: {} }, /'pixels' is \[\?,3,\?\]: add --shape pixels=SIZES/],
  [{ dim: { len: 1 } }, /'len', which the model lacks: it has batch, length/],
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
  const [[ids, mask], [others]] = [0, 1].map((seed) => makeInputs(inputs, seed));
  expect([new Set(ids.data.subarray(-50)), new Set(mask.data)]).toEqual([new Set([0n, 1n]), new Set([1])]);
  expect(others.data.subarray(0, 50)).not.toEqual(ids.data.subarray(0, 50));
});
