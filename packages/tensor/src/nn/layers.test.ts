import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { expectClose, list } from '../testing/values.js';
import { digest, PYTORCH, wave } from './testing/pytorch.js';

const { nn } = sn;
const dtype = 'float64';

const mapValues = (record, change) =>
  Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]));
const near = (numbers) => numbers.map((x) => expect.closeTo(x, 7));

const recur = (layer, x, start) => sn.concat(Object.values(layer.forward(x, start)).map((part) => sn.flatten(part)));
const channelsLast = (layer, x) => sn.transpose(layer.forward(sn.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2]);
const causally = (layer, x) => layer.forward(x, { causal: true });
const across = (layer, x) => layer.forward(x, { key: wave([4, 2, 4], 5), value: sn.mul(wave([4, 2, 4], 5), 2) });

/** A rate that takes a layer's path with dropout, and drops nothing. */
const dropout = 1e-30;
const layout = 'channels-last';

test.each([
  ['Linear', () => new nn.Linear(3, 4, { dtype }), [2, 3]],
  [
    'Embedding',
    () => new nn.Embedding(5, 3, { paddingIndex: 2, dtype }),
    [1],
    (layer) => layer.forward(sn.tensor(Int32Array.of(4, 2, 4, 0), [2, 2])),
  ],
  ['Conv1d', () => new nn.Conv1d(4, 6, 3, { stride: 2, groups: 2, dtype }), [2, 4, 7]],
  ['Conv2d', () => new nn.Conv2d(2, 3, [2, 3], { padding: 1, bias: false, dtype }), [2, 2, 3, 4]],
  ['Conv2d', () => new nn.Conv2d(2, 3, [2, 3], { padding: 1, bias: false, layout, dtype }), [2, 2, 3, 4], channelsLast],
  ['Conv3d', () => new nn.Conv3d(1, 2, 2, { dilation: 2, dtype }), [1, 1, 3, 4, 3]],
  [
    'ConvTranspose1d',
    () => new nn.ConvTranspose1d(4, 6, 3, { stride: 2, outputPadding: 1, groups: 2, dtype }),
    [2, 4, 3],
  ],
  ['ConvTranspose2d', () => new nn.ConvTranspose2d(2, 3, 3, { padding: 1, layout, dtype }), [1, 2, 3, 4], channelsLast],
  ['ConvTranspose3d', () => new nn.ConvTranspose3d(2, 1, 2, { stride: 2, dtype }), [1, 2, 2, 1, 2]],
  ['BatchNorm', () => new nn.BatchNorm(3, { momentum: 0.3, dtype }), [2, 3, 2, 2]],
  ['BatchNorm', () => new nn.BatchNorm(3, { momentum: 0.3, layout, dtype }), [2, 3, 2, 2], channelsLast],
  ['InstanceNorm', () => new nn.InstanceNorm(3), [2, 3, 4]],
  ['GroupNorm', () => new nn.GroupNorm(2, 4, { dtype }), [2, 4, 3]],
  ['LayerNorm', () => new nn.LayerNorm([2, 3], { dtype }), [2, 2, 3]],
  ['RMSNorm', () => new nn.RMSNorm(3, { epsilon: 0.01, dtype }), [2, 3]],
  [
    'causal MultiheadAttention',
    () => new nn.MultiheadAttention(4, 2, { batchFirst: true, dtype }),
    [2, 3, 4],
    causally,
  ],
  [
    'causal MultiheadAttention',
    () => new nn.MultiheadAttention(4, 2, { batchFirst: true, dropout, dtype }),
    [2, 3, 4],
    causally,
  ],
  ['cross MultiheadAttention', () => new nn.MultiheadAttention(4, 2, { dtype }), [3, 2, 4], across],
  ['LSTM', () => new nn.LSTM(2, 3, { layers: 2, batchFirst: true, bidirectional: true, dtype }), [2, 3, 2], recur],
  ['GRU', () => new nn.GRU(2, 3, { layers: 2, dtype }), [3, 2, 2], recur],
  [
    'Sequential',
    () => new nn.Sequential(new nn.Linear(3, 2, { dtype }), sn.relu, new nn.Sequential(new nn.BatchNorm(2, { dtype }))),
    [4, 3],
  ],
])("%s has PyTorch's names, shapes, outputs, gradients and running statistics", (name, make, shape, call) => {
  const forward = call ?? ((layer, x) => layer.forward(x));
  const layer = make();
  const phaseOf = (text) => Buffer.from(text).reduce((total, byte) => total + byte, 0);
  const weights = mapValues(layer.parameters(), (parameter, key) => wave(parameter.shape, phaseOf(key)));
  layer.loadState(weights, { strict: false });
  const x = wave(shape, 0);
  const [[, trained], gradients] = sn.valueAndGrad((net) => {
    const y = forward(net, x);
    return [sn.sum(sn.mul(y, wave(y.shape, 1))), y];
  })(layer);
  const wanted = PYTORCH[name];
  expect(mapValues(layer.state(), (value) => [value.shape, digest(value)])).toEqual(
    mapValues(wanted.state, ([sizes, sums]) => [sizes, near(sums)]),
  );
  expect(mapValues(gradients, digest)).toEqual(mapValues(wanted.gradients, near));
  expect([trained, forward(layer.eval(), x)].map(digest)).toEqual(wanted.outputs.map(near));
});

test('weights start within the bounds that PyTorch uses, and fill them', () => {
  sn.random.seed(0);
  const attention = new nn.MultiheadAttention(12, 2);
  for (const [weight, bound] of [
    [new nn.Linear(25, 20).weight, 1 / 5],
    [new nn.Conv2d(8, 16, 3, { groups: 2 }).weight, 1 / 6],
    [new nn.ConvTranspose1d(32, 4, 4).weight, 1 / 4],
    [new nn.GRU(10, 16).weights[0].weightIh, 1 / 4],
    [attention.in_proj_weight, Math.sqrt(1 / 8)],
  ]) {
    expectClose([-Math.min(...list(weight)) / bound, Math.max(...list(weight)) / bound], [1, 1], 0.02);
  }
  expect(new Set([...list(attention.in_proj_bias), ...list(attention.out_proj.bias)])).toEqual(new Set([0]));
  expect(list(new nn.Embedding(3, 1, { paddingIndex: 1 }).weight).map(Boolean)).toEqual([true, false, true]);
});

const blindRow = sn.tensor([[true], [false], [true]]);

test.each([
  ['Dropout', (rate) => new nn.Dropout(rate), (layer, x) => layer.forward(x)],
  [
    'attention with a row that sees nothing',
    (rate) => new nn.MultiheadAttention(4, 2, { dropout: rate, dtype }),
    (layer, x) => layer.forward(x, { mask: blindRow }),
  ],
  [
    'a stacked LSTM with first states and lengths',
    (rate) => new nn.LSTM(4, 2, { layers: 2, bidirectional: true, dropout: rate, dtype }),
    (layer, x) => recur(layer, x, { hidden: wave([4, 2, 2], 1), cell: wave([4, 2, 2], 2), lengths: [3, 2] }),
  ],
])('%s drops only in training', (_, make, forward) => {
  const outputOf = (rate, training) => {
    sn.random.seed(0);
    return list(sn.scope(() => forward(make(rate).train(training), wave([3, 2, 4], 0))));
  };
  const plain = outputOf(0.5, false);
  expect(outputOf(dropout, true)).toEqual(near(plain));
  expect(outputOf(0.5, true)).not.toEqual(near(plain));
});

test.each([
  [() => new nn.Linear(0, 2), 'Linear: inputs must be a whole number, one or more, not 0'],
  [() => new nn.Linear(2, 2, { biass: false }), "no option 'biass'"],
  [() => new nn.Linear(2, 2, { dtype: 'int8' }), 'the dtype must be a float'],
  [() => new nn.Conv2d(3, 4, 3, 2), /Conv2d: the options must be an object .*, not a number/],
  [() => new nn.Conv2d(3, 4, [3]), 'the window must be one number or an array of 2, not [3]'],
  [() => new nn.Conv2d(3, 4, 3, { groups: 2 }), 'do not split into 2 groups'],
  [() => new nn.Conv1d(1, 1, 1, { strides: 2 }), "Conv1d: there is no option 'strides'"],
  [() => new nn.Conv1d(1, 1, 1, { outputPadding: 1 }), "no option 'outputPadding'"],
  [() => new nn.Conv2d(1, 1, 1, { stride: [2] }), 'Conv2d: the stride must be one number, or one for each of 2'],
  [() => new nn.Conv2d(1, 1, 1, { layout: 'NHWC' }), 'Conv2d: the layout must be'],
  [() => new nn.Conv2d(1, 1, 1, { algorithm: 'quick' }), 'Conv2d: algorithm'],
  [() => new nn.Conv2d(1, 1, 1, { bias: 0 }), 'Conv2d: bias must be true or false, not a number'],
  [() => new nn.Linear(2, 2, { bias: 'false' }), 'Linear: bias must be true or false, not a string'],
  [() => new nn.LayerNorm(2, { affine: 0 }), 'LayerNorm: affine must be true or false'],
  [() => new nn.MultiheadAttention(4, 2, { batchFirst: 1 }), 'batchFirst must be true or false'],
  [() => new nn.LSTM(2, 2, { bidirectional: 'no' }), 'LSTM: bidirectional must be true or false'],
  [() => new nn.Linear(2, 2).freeze('bias'), 'freeze: frozen must be true or false'],
  [() => new nn.Linear(2, 2).loadState({}, { strict: 0 }), 'loadState: strict must be true or false'],
  [() => new nn.BatchNorm(2).forward(sn.ones([1, 2])), 'needs 2 or more values for each channel, not [1,2]'],
  [() => new nn.InstanceNorm(2).forward(sn.ones([1, 3, 2])), 'it takes 2 channels, channels-first, not [1,3,2]'],
  [() => new nn.LayerNorm(2, { affine: false }).forward(sn.ones([3])), 'it takes the last axes [2], not [3]'],
  [() => new nn.LayerNorm(2).forward([1, 2]), 'it takes a tensor, not an Array'],
  [() => new nn.MultiheadAttention(4, 3), 'does not split into 3 heads'],
  [() => new nn.MultiheadAttention(4, 2).forward(sn.ones([2, 4])), 'it takes [length, batch, 4], not [2,4]'],
  [() => new nn.GRU(2, 2).forward(sn.ones([1, 1, 2]), { cell: sn.ones([1, 1, 2]) }), "no option 'cell'"],
  [() => new nn.Sequential([sn.relu]), 'layer 0 must be a function or a module with forward, not an Array'],
])('bad arguments are named: %#', (call, message) => expect(call).toThrow(message));
