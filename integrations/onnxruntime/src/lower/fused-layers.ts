// The norms, GELUs and matmuls that ONNX Runtime's optimiser fuses, and that optimised exports therefore hold.

import {
  accumulatorOf,
  add,
  axesUpTo,
  axisOf,
  batchNorm,
  cast,
  equal,
  equalDims,
  full,
  gelu,
  geluTanh,
  inFullWidth,
  invalid,
  literal,
  matmul,
  mean,
  moveAxis,
  mul,
  narrow,
  rsqrt,
  show,
  sigmoid,
  square,
  sum,
  take,
  type Value,
  variance,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

interface Norm {
  /** Without it the mean is taken to be 0, as in RMS norm. */
  readonly centred: boolean;
  readonly axes: readonly number[];
  readonly epsilon: number;
  readonly scale: Value;
  readonly offset?: Value;
}

const widen = (x: Value): Value => cast(x, accumulatorOf(x.dtype));

/** The sum of the terms that are given, in at least 32 bits. */
const total = (...terms: (Value | undefined)[]): Value =>
  terms.flatMap((x) => (x ? widen(x) : [])).reduce((a, b) => add(a, b));

/** The result, the mean and the inverse of the deviation. */
function normalise(x: Value, { centred, axes, epsilon, scale, offset }: Norm): Value[] {
  const centre = centred ? mean(x, axes, true) : literal(0, x.dtype);
  const spread = centred ? variance(x, axes, true) : mean(square(x), axes, true);
  const y = batchNorm(x, { mean: centre, variance: spread, scale, offset, epsilon });
  if (!equalDims(y.dims, x.dims)) invalid('norm', `the scale and the bias must broadcast to ${show(x.dims)}`);
  const statistics = [add(full(spread.dims, 0, x.dtype), centre), rsqrt(add(spread, epsilon))];
  return [y, ...statistics.map((statistic) => cast(statistic, 'float32'))];
}

const skipNorm = (centred: boolean): Rule => ({
  lower(node) {
    const [x, skip, scale] = node.inputs;
    const [offset, bias] = centred ? [node.optional(3), node.optional(4)] : [undefined, node.optional(3)];
    const joined = total(x, skip, bias);
    if (!equalDims(joined.dims, x.dims)) invalid('norm', 'the skip and the bias must broadcast to the input');
    const epsilon = node.number('epsilon', 1e-12);
    const [y, ...statistics] = normalise(joined, { centred, axes: [-1], epsilon, scale, offset });
    return [cast(y, x.dtype), ...statistics, cast(joined, x.dtype)];
  },
});

function simplifiedNorm(node: LoweredNode): Value[] {
  const [x, scale] = node.inputs;
  const axes = axesUpTo(x.rank).slice(axisOf('norm', node.number('axis', -1), x.rank));
  const [y, , inverse] = normalise(widen(x), { centred: false, axes, epsilon: node.number('epsilon', 1e-5), scale });
  return [cast(y, node.outputDtype), inverse];
}

function embedNorm(node: LoweredNode): Value[] {
  const [ids, , words, places, , scale, offset] = node.inputs;
  const [segmentIds, segments, mask, positions] = [1, 4, 7, 8].map((index) => node.optional(index));
  if (ids.rank !== 2) invalid('embed', `input_ids must be [batch, length], not ${show(ids.dims)}`);
  const joined = total(
    take(words, ids, 0),
    positions ? take(places, positions, 0) : narrow(places, 0, 0, ids.dims[1]),
    segments && segmentIds && take(segments, segmentIds, 0),
  );
  const [y] = normalise(joined, { centred: true, axes: [-1], epsilon: node.number('epsilon', 1e-12), scale, offset });
  const lengths = mask ? sum(cast(equal(mask, 1), 'int32'), [1]) : full([ids.dims[0]], 0, 'int32');
  return [cast(y, words.dtype), lengths, cast(joined, words.dtype)];
}

const afterBias = (activate: (x: Value) => Value): Rule => ({
  lower: (node) => cast(activate(total(node.inputs[0], node.optional(1))), node.outputDtype),
});

function fusedMatmul(node: LoweredNode): Value {
  const [a, b] = ['A', 'B'].map((side, i) => {
    const x = node.inputs[i];
    return node.flag(`transBatch${side}`) ? moveAxis(x, 0, -2) : x;
  });
  const product = matmul(a, b, { transposeA: node.flag('transA'), transposeB: node.flag('transB') });
  const alpha = node.number('alpha', 1);
  return alpha === 1 ? product : inFullWidth(product, (wide) => mul(wide, alpha));
}

export const FUSED_LAYERS: Rules = {
  // ONNX Runtime keeps this operator of its own in the default domain.
  SimplifiedLayerNormalization: {
    except: 'with a `stash_type` other than float32',
    refuse: (node) => node.number('stash_type', 1) !== 1 && 'its statistics are not float32',
    lower: simplifiedNorm,
  },
  'com.microsoft.SkipLayerNormalization': skipNorm(true),
  'com.microsoft.SkipSimplifiedLayerNormalization': skipNorm(false),
  'com.microsoft.EmbedLayerNormalization': { lower: embedNorm },
  'com.microsoft.Gelu': afterBias(gelu),
  'com.microsoft.BiasGelu': afterBias(gelu),
  'com.microsoft.FastGelu': afterBias(geluTanh),
  'com.microsoft.QuickGelu': {
    lower: (node) => inFullWidth(node.inputs[0], (x) => mul(x, sigmoid(mul(x, node.number('alpha', 1.702))))),
  },
  'com.microsoft.FusedMatMul': { lower: fusedMatmul },
};
