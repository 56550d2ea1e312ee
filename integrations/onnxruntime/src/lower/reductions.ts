import {
  abs,
  add,
  argmax,
  argmin,
  axesUpTo,
  axisOf,
  cast,
  exp,
  inFullWidth,
  isFloat,
  less,
  log,
  max,
  mean,
  min,
  prod,
  type Reduction,
  reshape,
  reverse,
  sqrt,
  square,
  sub,
  sum,
  type Value,
  where,
} from '@sinter/core';
import type { Rule, Rules } from './node.js';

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
  refuse: (node) => !isFloat(node.dtype) && 'its input holds integers',
});

const logSumExp: Reduction = (x, axes, keepDims) => {
  const largest = max(x, axes, true);
  // An infinite shift would turn the infinities themselves into NaN.
  const shift = where(less(abs(largest), Number.POSITIVE_INFINITY), largest, 0);
  const total = log(sum(exp(sub(x, shift)), axes, keepDims));
  return add(total, reshape(shift, total.shape));
};

const locating = (reduction: Reduction): Rule => ({
  lower(node) {
    const [x] = node.inputs;
    const axis = axisOf('reduce', node.number('axis', 0), x.rank);
    const first = (values: Value): Value => reduction(values, [axis], node.flag('keepdims', true));
    return cast(node.flag('select_last_index') ? sub(x.shape[axis] - 1, first(reverse(x, [axis]))) : first(x), 'int64');
  },
});

export const REDUCTIONS: Rules = {
  ReduceSum: reducing(sum),
  ReduceMean: reducing(mean),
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
};
