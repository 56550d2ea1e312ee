// The arrays that users give and get stay theirs.

import { expect, test } from 'vitest';
import * as sn from './index.js';
import { list } from './testing/values.js';

const image = () => sn.reshape(sn.arange(0, 32, { dtype: 'float32' }), [1, 2, 4, 4]);

function spoil(given) {
  for (const [key, item] of Object.entries(given)) {
    if (typeof item === 'object') spoil(item);
    else given[key] = 3;
  }
}

test.for([
  ['reshape', [4, 8], (x, shape) => sn.reshape(x, shape)],
  ['transpose', [1, 0, 3, 2], (x, axes) => sn.transpose(x, axes)],
  ['broadcastTo', [2, 2, 4, 4], (x, shape) => sn.broadcastTo(x, shape)],
  ['tile', [2, 1, 1, 1], (x, repeats) => sn.tile(x, repeats)],
  ['sum', [1, 2], (x, axes) => sn.sum(x, axes)],
  ['split', [1, 2, 1], (x, lengths) => sn.split(x, lengths, 2)[1]],
  ['take', [1, 0], (x, indices) => sn.take(x, indices, 1)],
  [
    'pad',
    [
      [0, 0],
      [0, 0],
      [1, 0],
      [0, 2],
    ],
    (x, amounts) => sn.pad(x, amounts),
  ],
  ['maxPool2d', [[2, 2], { stride: [1, 2], padding: [1, 0] }], (x, given) => sn.maxPool2d(x, ...given)],
  ['avgPool2d', [[2, 2], { stride: [1, 2], padding: [1, 0] }], (x, given) => sn.avgPool2d(x, ...given)],
  [
    'conv2d',
    {
      stride: [1, 2],
      padding: [
        [1, 0],
        [0, 1],
      ],
    },
    (x, options) => sn.conv2d(x, x, options),
  ],
])("%s and its gradient keep none of the caller's arrays", ([, given, op]) => {
  const outcome = (afterwards) => {
    const own = structuredClone(given);
    const [loss, slope] = sn.valueAndGrad((x) => {
      const y = op(x, own);
      afterwards(own);
      return sn.sum(sn.mul(y, sn.exp(sn.mul(y, 1e-4))));
    })(image());
    return [list(loss), list(slope)];
  };
  expect(outcome(spoil)).toEqual(outcome(() => {}));
});

test('nor does a layer', () => {
  const options = {
    stride: [1, 1],
    padding: [
      [1, 1],
      [1, 1],
    ],
  };
  const layer = new sn.nn.Conv2d(2, 1, 3, options);
  spoil(options);
  expect(layer.forward(image()).shape).toEqual([1, 1, 4, 4]);
});

test('nor an optimiser', () => {
  const trained = (afterwards) => {
    const [w, betas] = [sn.variable(sn.ones([1])), [0.5, 0.5]];
    const optimizer = new sn.optim.AdamW({ w }, { betas, learningRate: 0.1 });
    afterwards(betas);
    for (const slope of [1, -3]) optimizer.step({ w: sn.full([1], slope) });
    return list(w);
  };
  expect(trained(spoil)).toEqual(trained(() => {}));
});

test('the settings that configure gives are a copy', () => {
  const { algorithm } = sn.configure();
  sn.configure({ algorithm: { forward: 'generated' } }).algorithm.forward = 'edited';
  sn.configure().algorithm.forward = 'edited';
  const after = sn.configure().algorithm;
  sn.configure({ algorithm });
  expect(after).toEqual({ forward: 'generated' });
});
