import { targetWith } from '@sinter/core';
import { findRuntime } from '@sinter/runtime';
import { afterEach, expect, test, vi } from 'vitest';
import * as sn from '../index.js';
import { compiledBy, expectClose, noise } from '../testing/values.js';

afterEach(() => vi.restoreAllMocks());

const weights = sn.tensor(
  noise([16, 48])
    .dataSync()
    .map((x) => x / 4),
  [16, 48],
);

/** The gradient of a layer with 4 heads of 8, which share one head of keys. */
function gradientFor(x, dropout, precision) {
  sn.random.seed(1);
  const lossOf = (w) => {
    const heads = sn.transpose(sn.reshape(sn.matmul(x, w), [2, -1, 6, 8]), [0, 2, 1, 3]);
    const [q, k, v] = sn.split(heads, [4, 1, 1], 1);
    return sn.sum(sn.square(sn.cast(sn.attention(q, k, v, { causal: true, dropout }), 'float32')));
  };
  return sn.grad((w) => (precision ? sn.autocast(precision, () => lossOf(w)) : lossOf(w)))(weights);
}

test.for([
  [0, 'fp16'],
  [0.25, undefined],
])(
  'training with a dropout of %d in %s stores no scores, and new lengths need no new program',
  ([dropout, precision]) => {
    const inputs = [19, 21, 27, 33].map((length) => noise([2, length, 16]));
    const gradientsFor = (x) => gradientFor(x, dropout, precision).dataSync();
    sn.configure({ fusion: false });
    const expected = gradientsFor(inputs[3]);
    sn.configure({ fusion: true });
    const { device } = findRuntime();
    if (device.kind === 'cpu') vi.spyOn(device, 'target', 'get').mockReturnValue(targetWith(['scores', 'attend']));
    const steps = sn.explain(() => gradientFor(inputs[0], dropout, precision)).map(({ ops }) => ops);
    expect(steps.filter((ops) => ops.includes('matmul'))).toHaveLength(2);
    expect(inputs.map((x) => compiledBy(() => gradientsFor(x))).slice(2)).toEqual([0, 0]);
    const largest = Math.max(...expected.map(Math.abs));
    const [actual, wanted] = [gradientsFor(inputs[3]), expected].map((all) => all.map((x) => x / largest));
    expectClose(actual, wanted, 5e-3);
  },
);
