import { describe, expect, test } from 'vitest';
import * as s from './index.js';
import { tensor } from './testing/graphs.js';

const [x, image, whole, mask] = [tensor([2, 3]), tensor([8, 9, 9, 4]), tensor([2, 3], 'int32'), tensor([2, 3], 'bool')];
const [filter, ids] = [tensor([6, 3, 3, 4]), tensor([2], 'int32')];

describe('a bad argument names the op and what it got', () => {
  test.each(
    [
      [() => s.add(x, tensor([2])), 'add: shapes [2,3] and [2] do not broadcast together'],
      [() => s.mul(x, whole), 'mul: the operands must have one dtype, not float32 and int32'],
      [() => s.exp(whole), 'exp: it takes floats, not int32'],
      [() => s.add(mask, mask), 'add: it takes numbers, not bool'],
      [() => s.and(x, x), 'and: it takes integers or bool, not float32'],
      [() => s.where(x, x, x), 'where: the condition must be bool, not float32'],
      [() => s.full([1.5], 0, 'bool'), 'full: [1.5] is not a shape'],
      [() => s.full([2 ** 30, 2 ** 30], 0, 'bool'), 'is not a shape'],
      [() => s.iota(-1), 'iota: [-1] is not a shape'],
      [() => s.random(ids, [3]), 'random: the key must be uint32[2], not int32[2]'],
      [() => s.reshape(x, [4, -1]), 'reshape: the 6 elements of [2,3] cannot take the shape [4,-1]'],
      [() => s.reshape(x, [-1, -1]), 'cannot take the shape [-1,-1]'],
      [() => s.reshape(x, [-2, -3]), 'cannot take the shape [-2,-3]'],
      [() => s.reshape(tensor([0]), [0, -1]), 'cannot take the shape [0,-1]'],
      [() => s.broadcastTo(x, [3]), 'broadcastTo: [2,3] does not broadcast to [3]'],
      [() => s.transpose(x, [0, 0]), 'transpose: [0,0] must name each axis of [2,3] once'],
      [() => s.transpose(x, [0, 2]), 'transpose: axis 2 does not exist in a tensor of rank 2'],
      [() => s.slice(x, [0, 2], [2, 2]), 'slice: [2,2] elements from [0,2] in steps of [1,1] leave [2,3]'],
      [() => s.narrow(x, 1, 0, 2, -1), 'in steps of [1,-1] leave [2,3]'],
      [() => s.narrow(x, 1, 0, 2, 0), 'in steps of [1,0] leave [2,3]'],
      [() => s.padAxis(x, 0, -1, 0), 'pad: it needs 2 pairs of pads, each zero or more, not [[-1,0],[0,0]]'],
      [() => s.concat([], 0), 'concat: it needs at least one tensor'],
      [() => s.concat([x, tensor([2, 4])], 0), 'concat: float32[2,3] and float32[2,4] differ outside axis 0'],
      [() => s.squeeze(x, [0]), 'squeeze: axes [0] of [2,3] are not all of size 1'],
      [() => s.split(x, 1, [1, 1]), 'split: the lengths [1,1] do not add up to axis 1 of [2,3]'],
      [() => s.stack([x, tensor([3, 2])], 0), 'stack: float32[2,3] and float32[3,2] differ'],
      [() => s.stack([x], 3), 'stack: axis 3 does not exist'],
      [() => s.stack([], 0), 'stack: it needs at least one tensor'],
      [() => s.tile(x, [2]), 'tile: [2] needs one count for each axis of [2,3]'],
      [() => s.tile(x, [2, -1]), 'tile: [2,-1]'],
      [() => s.sum(x, [1, -1]), 'sum: the axes [1,-1] repeat'],
      [() => s.sum(mask), 'sum: it takes numbers, not bool'],
      [() => s.mean(x, [2]), 'mean: axis 2 does not exist in a tensor of rank 2'],
      [() => s.softmax(x, 2), 'softmax: axis 2 does not exist in a tensor of rank 2'],
      [() => s.argmax(tensor([2, 0]), [1]), 'argmax: axes [1] of [2,0] hold 0 elements'],
      [() => s.scan('sum', x, 0.5), 'scan: axis 0.5 does not exist'],
      [() => s.argsort(tensor([])), 'argsort: axis -1 does not exist in a tensor of rank 0'],
      [() => s.take(x, x, 0), 'gather: indices must be int32 or int64, not float32'],
      [() => s.take(tensor([0, 3]), ids, 0), 'gather: axis 0 of [0,3] has no elements to take'],
      [() => s.sliceAt(x, 0, ids, 2), 'slice: the start must be one number, not [2]'],
      [
        () => s.scatter('sum', x, ids, tensor([3, 3])),
        'scatter: the updates float32[3,3] need one row for each index int32[2]',
      ],
      [() => s.check(x, mask, ''), 'check: the condition must be a single bool'],
      [() => s.matmul(x, x), 'matmul: the inner sizes 3 and 2 differ ([2,3] × [2,3])'],
      [() => s.matmul(x, tensor([])), 'matmul: it takes no scalars'],
      [() => s.matmul(tensor([2, 1, 1]), tensor([3, 1, 1])), 'matmul: shapes [2] and [3] do not broadcast'],
      [
        () => s.matmul(x, whole, { transposeB: true }),
        'matmul: the operands must have one numeric dtype, not float32 and int32',
      ],
      [
        () => s.conv(image, tensor([6, 3, 3, 3])),
        'conv: the filter takes 3 input channels but the input has 4 (input [8,9,9,4], filter [6,3,3,3])',
      ],
      [() => s.conv(image, tensor([6, 3, 4])), 'conv: the input and the filter need one rank'],
      [() => s.conv(image, filter, { groups: 4 }), 'conv: 6 filters do not split into 4 groups'],
      [
        () => s.conv(image, filter, { strides: [1, 0] }),
        'conv: the strides must be 2 positive whole numbers, not [1,0]',
      ],
      [
        () => s.conv(image, filter, { dilations: [9, 1] }),
        'conv: the window [3,3] is larger than the padded input [8,9,9,4]',
      ],
      [() => s.convData(image, filter, image.shape), 'convData: the convolution gives [8,7,7,6], not [8,9,9,4]'],
      [() => s.convFilter(image, image, filter.shape), 'convFilter: the convolution gives [8,7,7,6], not [8,9,9,4]'],
      [() => s.maxPool(x, [2, 2]), 'maxPool: a 2D window needs a channels-last input of rank 4, not [2,3]'],
      [() => s.averagePool(image, [0, 2]), 'averagePool: the window must be 2 positive whole numbers'],
      [() => s.fold(image, [5]), 'fold: '],
      [() => s.call('captures', [x], ([y]) => [s.add(y, x)]), 'must use only its inputs'],
      [() => s.call('checks', [x, ids], ([y, i]) => [s.take(y, i, 0)]), 'and make no checks'],
    ].map(([misuse, message]) => [message, misuse]),
  )('%s', (message, misuse) => {
    expect(misuse).toThrow(s.SinterError);
    expect(misuse).toThrow(message);
  });
});
