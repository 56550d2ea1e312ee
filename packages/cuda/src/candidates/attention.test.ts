import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { caseOf, input } from '../../../cpu/src/testing/cases.js';
import { DEVICES } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { cudnnAttention, suitsCudnnAttention } from './attention.js';
import { attentionFormOf } from './attention-form.js';

const WIDE = { from: -2, to: 2 };
const ONE_NAN = Array.from({ length: 3 * 24 * 96 }, (_, i) => (i === 100 ? Number.NaN : Math.sin(i * i)));

function operands({ batch = 2, heads = 2, groups = heads, queries = 16, keys = 24, dtype = 'float16' } = {}) {
  const sizes = [heads, groups, groups].map((count, i) => [batch, count, i === 0 ? queries : keys, 16]);
  return sizes.map((shape) => input(shape, dtype, WIDE));
}

const attentionWith = (options) => (q, k, v) => s.attention(q, k, v, options);

/** As PyTorch exports it: heads split from one projection, both operands scaled, a mask added, and NaN made 0. */
function exported(projection, mask) {
  const [batch, length] = projection.shape;
  const [q, k, v] = s
    .split(projection, 2, [32, 32, 32])
    .map((x) => s.transpose(s.reshape(x, [batch, length, 2, 16]), [0, 2, 1, 3]));
  const scores = s.matmul(s.mul(q, 0.5), s.mul(s.transpose(k, [0, 1, 3, 2]), 0.5));
  const weights = s.softmax(s.cast(mask ? s.add(scores, mask) : scores, 'float32'));
  const mixed = s.matmul(s.cast(s.where(s.isNotANumber(weights), 0, weights), v.dtype), v);
  return s.reshape(s.transpose(mixed, [0, 2, 1, 3]), [batch, length, 32]);
}

const repeated = (x) => s.reshape(s.broadcastTo(s.expandDims(x, 2), x.shape.toSpliced(2, 0, 2)), x.shape.with(1, 4));
const projection = (values = WIDE) => input([3, 24, 96], 'float16', values);
const rows = (values) => input([16, 1], 'float32', values);
const withBias = (q, k, v, bias) => s.attention(q, k, v, { bias });
const withMask = (options) => (q, k, v, mask) => s.attention(q, k, v, { mask, ...options });

/** Each with what its form must be, and whether cuDNN's result is to be replaced. */
const SUITED = [
  [caseOf('plain', operands({ keys: 21 }), attentionWith({})), { causal: 'none' }, false],
  [caseOf('causal', operands({ dtype: 'bfloat16' }), attentionWith({ causal: true })), { causal: 'topLeft' }, false],
  [
    caseOf('grouped, after a cache', operands({ heads: 4, groups: 2 }), attentionWith({ causal: true, offset: 8 })),
    { causal: 'bottomRight', tensors: [{ sizes: [1, 8, 16, 16] }, { sizes: [1, 4, 24, 16] }, {}, {}] },
    false,
  ],
  [
    caseOf('another diagonal', operands(), attentionWith({ causal: true, offset: 1 })),
    { causal: 'none', biasType: 'float16' },
    false,
  ],
  [
    caseOf('keys repeated for their heads', operands({ heads: 4, groups: 2 }), (q, k, v) =>
      s.attention(q, repeated(k), repeated(v)),
    ),
    { tensors: [{}, { sizes: [1, 4, 24, 16] }, {}, { sizes: [1, 8, 16, 16] }] },
    false,
  ],
  [
    caseOf('as exported', [projection(), input([3, 1, 1, 24], 'float16', [0, 1, -Infinity, -65504, 0])], exported),
    { scale: 0.25, tensors: [0, 32, 64, 0].map((offset) => ({ offset })) },
    false,
  ],
  [caseOf('a bias for each head', [...operands(), input([2, 16, 24])], withBias), { biasType: 'float32' }, false],
  [caseOf('a row of −Infinity', [...operands(), rows([0, -Infinity, 1])], withBias), {}, false],
  [caseOf('a row of the lowest float', [...operands(), rows([0, -3.4028234e38, 1])], withBias), {}, true],
  [
    caseOf(
      'padding on the left',
      [...operands(), input([2, 1, 1, 24], 'bool', [0, 0, 1, 1, 1])],
      withMask({ causal: true, emptyRows: 'zero' }),
    ),
    { causal: 'none' },
    true,
  ],
  [caseOf('a query that is NaN', [projection(ONE_NAN)], (x) => exported(x)), {}, true],
];

const stepOf = (testCase) =>
  stepsOf(testCase, 'tf32', ['scores', 'attend']).find(({ label }) => label.includes('attend'));

/** A fake of cuDNN at its least faithful: a row whose scores are all very low gives zeros. */
function attendOnHost(addon, { inputs, operations: [{ outputs, scale, causal }] }, addresses) {
  const [output] = outputs;
  const tensors = [...inputs, output];
  const indexIn = ({ sizes, strides }, at) => at.reduce((sum, i, axis) => sum + (i % sizes[axis]) * strides[axis], 0);
  const lengthOf = (tensor) =>
    1 +
    indexIn(
      tensor,
      tensor.sizes.map((size) => size - 1),
    );
  const [q, k, v, bias] = inputs.map((tensor, i) => {
    const { buffer } = addon.beginDownload(undefined, addresses[i], lengthOf(tensor) * s.bytesPer(tensor.dtype));
    const data = s.decode(new (s.arrayTypeOf(tensor.dtype))(buffer), tensor.dtype);
    const sharing = i === 1 || i === 2 ? output.sizes[1] / tensor.sizes[1] : 1;
    return (b, h, ...rest) => data[indexIn(tensor, [b, Math.floor(h / sharing), ...rest])];
  });
  const [[batch, heads, queries, width], [, , keys, headDim]] = [output.sizes, tensors[1].sizes];
  const diagonal = { none: keys, topLeft: 0, bottomRight: keys - queries }[causal];
  const total = (count, term) => s.axesUpTo(count).reduce((sum, i) => sum + term(i), 0);
  const result = new Float32Array(lengthOf(output));
  for (let row = 0; row < batch * heads * queries; row++) {
    const [b, h, i] = [Math.floor(row / queries / heads), Math.floor(row / queries) % heads, row % queries];
    const scoreOf = (j) => scale * total(headDim, (d) => q(b, h, i, d) * k(b, h, j, d)) + (bias?.(b, h, i, j) ?? 0);
    const powers = s.axesUpTo(keys).map((j) => (j > i + diagonal ? 0 : Math.exp(scoreOf(j))));
    const sum = total(keys, (j) => powers[j]);
    for (let e = 0; e < width; e++)
      result[indexIn(output, [b, h, i, e])] = sum === 0 ? 0 : total(keys, (j) => powers[j] * v(b, h, j, e)) / sum;
  }
  addon.upload(undefined, addresses[inputs.length], s.bytesOf(s.encode(result, output.dtype)));
}

const withHostCudnn = ({ addon, ...gpu }) => ({
  ...gpu,
  addon: {
    ...addon,
    planCudnnGraph: (_, graph) => addon.startJob(() => ({ handle: graph, list: [{ name: 'attention', notes: [] }] })),
    buildChoice: (_, graph) => addon.startJob(() => ({ call: (words) => attendOnHost(addon, graph, words) })),
  },
});

const runs = SUITED.map(([testCase, form, repaired]) => ({
  name: testCase.name,
  step: stepOf(testCase),
  form,
  repaired,
}));

test.each(runs)('$name has its form', ({ step, form }) => {
  expect(suitsCudnnAttention(step.body)).toBe(true);
  expect(attentionFormOf(step.body.outputs[0])).toMatchObject(form);
});

describe.each(DEVICES)("cuDNN's attention on the $where", ({ where, open }) => {
  let device;
  test.each(runs)('$name', { timeout: 120_000 }, ({ step, repaired }) => {
    device ??= open();
    const { gpu } = device.context;
    const tolerance = step.body.outputs[0].dtype === 'bfloat16' ? 1.6e-2 : 2e-3;
    const specs = s.complete(cudnnAttention(where === 'GPU' ? gpu : withHostCudnn(gpu), step.body, false).specs());
    const candidates = specs.slice(0, 2).flatMap((spec) => s.complete(spec.build()) ?? []);
    expect(candidates.length).toBeGreaterThan(0);
    for (const candidate of candidates) {
      const unrepaired = { ...candidate, kernels: candidate.kernels.slice(0, candidate.callAt) };
      if (repaired) expect(() => checkCandidate(device, step, unrepaired, tolerance)).toThrow(/element/);
      checkCandidate(device, step, repaired ? candidate : unrepaired, tolerance);
    }
  });
});

test.each(
  [
    caseOf('float32', operands({ dtype: 'float32' }), attentionWith({})),
    caseOf('a soft cap', operands(), attentionWith({ softcap: 3 })),
    caseOf('a negative scale', operands(), (q, k, v) => s.attention(s.mul(q, -1), k, v, { scale: 1 })),
    caseOf('a bias whose rows are not aligned', [...operands({ keys: 21 }), input([16, 21])], withBias),
    caseOf('rows that are not aligned', [input([3, 24, 100], 'float16')], (x) => exported(s.narrow(x, 2, 4, 96))),
    caseOf('values that are scaled', operands(), (q, k, v) => s.attention(q, k, s.mul(v, 2))),
  ].map((testCase) => [testCase.name, testCase]),
)('%s is left to the generated kernel', (_, testCase) => {
  expect(suitsCudnnAttention(stepOf(testCase).body)).toBe(false);
});
