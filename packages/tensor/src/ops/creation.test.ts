import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';

test.each([
  [3, undefined, 'float32', [], [3]],
  [[[], []], undefined, 'float32', [2, 0], []],
  [[true, false], undefined, 'bool', [2], [1, 0]],
  [[2n ** 62n + 1n], undefined, 'int64', [1], [2n ** 62n + 1n]],
  [[new Int8Array([1]), new Int8Array([-2])], undefined, 'int8', [2, 1], [1, -2]],
  [Buffer.from([9, 1, 2]).subarray(1), [2, 1], 'uint8', [2, 1], [1, 2]],
  [new Uint8ClampedArray([255]), undefined, 'uint8', [1], [255]],
  [new Uint16Array([3]), { dtype: 'float16' }, 'float16', [1], [3]],
  [new Int32Array([3]), { dtype: 'float32' }, 'float32', [1], [3]],
  [[1.00390625, 2], { dtype: 'bfloat16', shape: [1, 2] }, 'bfloat16', [1, 2], [1, 2]],
])('tensor(%o, %o)', (data, options, dtype, shape, elements) => {
  const x = sn.tensor(data, options);
  expect([x.dtype, x.shape, list(x)]).toEqual([dtype, shape, elements]);
});

test.each([
  [[[1, 2], [3]], undefined, 'data[1] is an array of 1, where an array of 2 is needed'],
  [[1, [2]], undefined, 'data[1] is an array of 1, where a number is needed'],
  [[[1], 2], undefined, 'data[1] is a number, where an array of 1 is needed'],
  [[1, '2'], undefined, 'data[1] is a string'],
  [new Array(2), undefined, 'data[0] is undefined'],
  [new Float32Array(5), [2, 3], 'the shape [2,3] has 6 elements but the data has 5'],
  [[1, 2], [-1, -2], 'is not a shape'],
  [[1.5], { dtype: 'int32' }, 'int32 cannot hold 1.5'],
  [[256], { dtype: 'uint8' }, 'uint8 cannot hold 256'],
  [[1], { dtype: 'float' }, "not 'float'"],
  [[1], 'int32', 'the options must be an object with any of shape, dtype'],
])('tensor(%o, %o) is rejected', (data, options, message) => {
  expect(() => sn.tensor(data, options)).toThrow(message);
});

test('filled tensors', () => {
  expect([sn.zeros([2]), sn.ones([1], 'int64'), sn.full([2], 1.5), sn.full([0], 1)].map(list)).toEqual([
    [0, 0],
    [1n],
    [1.5, 1.5],
    [],
  ]);
  expect(() => sn.zeros(2, 3)).toThrow('zeros: the shape must be an array');
});
