import * as sn from '@sinter/tensor';
import { expect, test } from 'vitest';
import { fileOf, npy } from '../testing/arrays.js';
import { readInputs } from './input-files.js';

const X = { name: 'x', dtype: 'float32' };
const IDS = { name: 'a=ids', dtype: 'int32' };
const SIX = [1, 2, 3, 4, 5, 6];

test.each([
  ['float32', npy('<f4', [2, 3], Float32Array.from(SIX))],
  ["NumPy's default float", npy('<f8', [2, 3], Float64Array.from(SIX))],
  ["NumPy's default integer, in version 2", npy('<i8', [2, 3], BigInt64Array.from(SIX, BigInt), { version: 2 })],
  ['a transposed array', npy('|u1', [2, 3], Uint8Array.of(1, 4, 2, 5, 3, 6), { fortran: true })],
  ['big-endian numbers', npy('>i2', [2, 3], Buffer.from(Int16Array.from(SIX).buffer).swap16())],
])('a .npy file of %s is read', async (_, bytes) => {
  const arrays = await readInputs([fileOf('my data.NPY', bytes)], [X]);
  expect(arrays).toEqual([{ ...X, shape: [2, 3], data: Float32Array.from(SIX) }]);
});

test('arrays find their inputs by name, and others are passed over', async () => {
  const file = fileOf('batch.safetensors', '');
  await sn.saveSafetensors(file, { x: sn.tensor([1.5]), labels: sn.tensor([1]) });
  const ids = fileOf('b=1.npy', npy('<i8', [], BigInt64Array.of(7n)));
  expect(await readInputs([file, `a=ids=${ids}`], [X, IDS])).toEqual([
    { ...X, shape: [1], data: Float32Array.of(1.5) },
    { ...IDS, shape: [], data: Int32Array.of(7) },
  ]);
});

const one = (x) => npy('<f8', [1], Float64Array.of(x));

test.each([
  [() => [`a=ids=${fileOf('a.npy', one(0.5))}`], 'USAGE', /int32, which cannot hold the 0.5/],
  [() => [fileOf('x.npy', one(1e60))], 'USAGE', /float32, which cannot hold the 1e\+60/],
  [() => [fileOf('other.npy', one(1))], 'USAGE', /write --input NAME=/],
  [() => ['y=a.npy'], 'USAGE', /names 'y', which the model lacks/],
  [() => [fileOf('x.npy', one(1)), fileOf('x.npy', one(2))], 'USAGE', /'x' twice/],
  [() => ['absent.npy'], 'BAD_INPUT', /absent.npy cannot be read: ENOENT/],
  [() => [fileOf('x.npy', npy('<f4', [2 ** 40], Float32Array.of(1)))], 'BAD_INPUT', /bytes, but it has 4$/],
  [() => [fileOf('x.npy', npy('|O', [1], Uint8Array.of(1)))], 'BAD_INPUT', /the type 'O'/],
  [() => [fileOf('x.npz', 'PK\x03\x04')], 'BAD_INPUT', /numpy.save/],
  [() => [fileOf('x.npy', '')], 'BAD_INPUT', /not in NumPy's/],
  [() => [fileOf('x.safetensors', 'junk')], 'BAD_INPUT', /only 4 bytes/],
])('a bad input is refused (%#)', async (given, code, message) => {
  await expect(readInputs(given(), [X, IDS])).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});
