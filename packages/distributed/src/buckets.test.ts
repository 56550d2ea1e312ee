import { cast, iota, reshape, sizeOf } from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { expect, it } from 'vitest';
import { Buckets } from './buckets.js';

it('fills buckets by dtype, with odd sizes last, and gives every tensor back', () => {
  const counting = (shape, dtype = 'float32') => reshape(cast(iota(sizeOf(shape)), dtype), shape);
  const values = [
    counting([3]),
    counting([2, 2]),
    counting([2], 'float64'),
    counting([20]),
    counting([4]),
    counting([]),
  ];
  const buckets = new Buckets(values, 40);
  const packed = buckets.pack(values, 2);
  expect(packed.map(({ dtype, size }) => `${dtype} ${size}`)).toEqual([
    'float32 4',
    'float64 2',
    'float32 20',
    'float32 8',
  ]);
  const outputs = buckets.unpack(packed);
  expect(outputs.map(({ shape }) => shape)).toEqual(values.map(({ shape }) => shape));
  const halves = values.map(({ size }) => Array.from({ length: size }, (_, i) => i / 2));
  expect(evaluate({ parameters: [], outputs }, []).map((data) => [...data])).toEqual(halves);
});
