import { expect, test, vi } from 'vitest';
import { parameter } from '../value.js';
import { call } from './calls.js';
import { neg } from './elementwise.js';

test('a body is traced once for equal keys and types, whatever becomes of the key afterwards', () => {
  const build = vi.fn(([x]) => [neg(x)]);
  const record = (key: object, shape: number[], dtype: 'float32' | 'int32' = 'float32') =>
    call(key, [parameter({ shape, dtype })], build)[0].inputs[0].op;
  const key = { strides: [1, 2] };
  const first = record(key, [2, 3]);
  key.strides[1] = 3;
  expect(record({ strides: [1, 2] }, [2, 3])).toBe(first);
  expect(build).toHaveBeenCalledOnce();
  const others = [record(key, [2, 3]), record(key, [3, 2]), record(key, [2, 3], 'int32')];
  expect(new Set([first, ...others]).size).toBe(4);
});
