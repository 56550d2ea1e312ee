import {
  abs,
  add,
  argmax,
  argmin,
  axesUpTo,
  axisOf,
  type Combiner,
  cast,
  cumulative,
  dim,
  exp,
  inFullWidth,
  invalid,
  isFloat,
  less,
  log,
  max,
  mean,
  min,
  moveAxis,
  neg,
  not,
  prod,
  type Reduction,
  reshape,
  reverse,
  show,
  sqrt,
  square,
  sub,
  sum,
  topK,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

const reducing = (reduction: Reduction): Rule => ({
  hostInputs: [1],
  lower(node) {
    const [x] = node.inputs;
    const named = node.integers(1, 'axes') ?? [];
    const axes = named.length > 0 || node.flag('noop_with_empty_axes') ? named : axesUpTo(x.rank);
    const distinct = new Set(axes.map((axis) => axisOf('reduce', axis, x.rank)));
    return inFullWidth(x, (wide) => reduction(wide, [...distinct], node.flag('keepdims', true)));
  },
});

const reducingFloats = (reduction: Reduction): Rule => ({
  ...reducing(reduction),
  except: 'on integers',
  refuse: (node) => !isFloat(node.dtype) && 'its input holds integers',
});

const logSumExp: Reduction = (x, axes, keepDims) => {
  const largest = max(x, axes, true);
  // An infinite shift would turn the infinities themselves into NaN.
  const shift = where(less(abs(largest), Number.POSITIVE_INFINITY), largest, 0);
  const total = log(sum(exp(sub(x, shift)), axes, keepDims));
  return add(total, reshape(shift, total.dims));
};

const locating = (reduction: Reduction): Rule => ({
  lower(node) {
    const [x] = node.inputs;
    const axis = axisOf('reduce', node.number('axis', 0), x.rank);
    const first = (values: Value): Value => reduction(values, [axis], node.flag('keepdims', true));
    return cast(
      node.flag('select_last_index') ? sub(dim.sub(x.dims[axis], 1), first(reverse(x, [axis]))) : first(x),
      'int64',
    );
  },
});

const running = (combiner: Combiner): Rule => ({
  hostInputs: [1],
  lower(node) {
    const axes = node.integers(1) ?? [];
    if (axes.length !== 1) invalid('cumulative', `it takes one axis, not ${show(axes)}`);
    const options = { exclusive: node.flag('exclusive'), reverse: node.flag('reverse') };
    return inFullWidth(node.inputs[0], (wide) => cumulative(combiner, wide, axes[0], options));
  },
});

function extremes(node: LoweredNode): Value[] {
  const [x] = node.inputs;
  const axis = axisOf('topK', node.number('axis', -1), x.rank);
  const counts = node.since < 10 ? [node.number('k', 0)] : (node.sizes(1) ?? []);
  if (counts.length !== 1) invalid('topK', `K must be one number, not ${show(counts)}`);
  // Negating the lowest integer would overflow, and flipping its bits does not.
  const mirror = isFloat(x.dtype) ? neg : not;
  const ordered = (y: Value): Value => (node.flag('largest', true) ? y : mirror(y));
  const { values, indices } = topK(ordered(moveAxis(x, axis, -1)), counts[0]);
  return [ordered(values), cast(indices, 'int64')].map((y) => moveAxis(y, -1, axis));
}

export const REDUCTIONS: Rules = {
  ReduceSum: reducing(sum),
  // As on the CPU provider, the mean of no elements is 0.
  ReduceMean: reducing((x, axes, keepDims) => (x.isEmpty ? sum : mean)(x, axes, keepDims)),
  ReduceProd: reducing(prod),
  ReduceMax: reducing(max),
  ReduceMin: reducing(min),
  ReduceL1: reducing((x, axes, keepDims) => sum(abs(x), axes, keepDims)),
  ReduceSumSquare: reducing((x, axes, keepDims) => sum(square(x), axes, keepDims)),
  ReduceL2: reducingFloats((x, axes, keepDims) => sqrt(sum(square(x), axes, keepDims))),
  ReduceLogSum: reducingFloats((x, axes, keepDims) => log(sum(x, axes, keepDims))),
  ReduceLogSumExp: reducingFloats(logSumExp),
  ArgMax: locating(argmax),
  ArgMin: locating(argmin),
  CumSum: running('sum'),
  CumProd: running('prod'),
  TopK: { hostInputs: [1], lower: extremes },
};
