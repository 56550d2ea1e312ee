// The operators that draw random numbers. They follow the CPU provider's distributions, but not its sequence.

import {
  add,
  and,
  broadcastTo,
  cast,
  check,
  type Dims,
  div,
  expandDims,
  full,
  gaussianNoise,
  invalid,
  less,
  lessEqual,
  literal,
  mul,
  random,
  reshape,
  sampleTokens,
  show,
  sub,
  type Value,
  where,
  widen,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

type Distribution = (node: LoweredNode, dims: Dims) => Value;

const always = (): boolean => true;

const normal: Distribution = (node, dims) =>
  add(mul(widest(node, gaussianNoise(node.randomKey(), dims)), node.number('scale', 1)), node.number('mean', 0));

const uniform: Distribution = (node, dims) => {
  const [low, high] = [node.number('low', 0), node.number('high', 1)];
  return add(mul(widest(node, random(node.randomKey(), dims)), high - low), low);
};

/** Draws have 24 bits, but a float64 node scales and shifts them in its own type. */
const widest = (node: LoweredNode, draws: Value): Value =>
  node.outputDtype === 'float64' ? cast(draws, 'float64') : draws;

const drawing = (distribution: Distribution, dimsOf: (node: LoweredNode) => Dims): Rule => ({
  isRandom: always,
  lower: (node) => cast(distribution(node, dimsOf(node)), node.outputDtype),
});

const ownShape = (node: LoweredNode): Dims => node.numbers('shape') ?? [];
const inputShape = (node: LoweredNode): Dims => node.inputs[0].dims;

function bernoulli(node: LoweredNode, dims: Dims): Value {
  const chances = widen(node.inputs[0]);
  return less(cast(random(node.randomKey(), dims), chances.dtype), chances);
}

function multinomial(node: LoweredNode): Value {
  const [[given], samples] = [node.inputs, node.number('sample_size', 1)];
  if (given.rank !== 2) invalid('multinomial', `the input must be [batch, classes], not ${show(given.dims)}`);
  if (samples < 1) invalid('multinomial', `sample_size must be 1 or more, not ${samples}`);
  // The CPU provider never draws a class whose logit is not finite.
  const logits = expandDims(where(less(given, Infinity), given, -Infinity), 1);
  return cast(
    sampleTokens(broadcastTo(logits, logits.dims.with(1, samples)), { key: node.randomKey() }),
    node.outputDtype,
  );
}

function dropout(node: LoweredNode): Value[] {
  const [x] = node.inputs;
  const [ratio, training] = [1, 2].map((index) => node.optional(index)).map((given) => given && reshape(given, []));
  // Before opset 10, the mask has the input's type.
  if (!training || (training.op.kind === 'literal' && !training.op.value))
    return [x, full(x.dims, 1, node.since < 10 ? x.dtype : 'bool')];
  const given = where(training, ratio ? cast(ratio, 'float32') : literal(0.5, 'float32'), 0);
  const isValid = and(lessEqual(0, given), less(given, 1));
  const rate = check(given, isValid, 'dropout: the ratio must be at least 0, and below 1', 'INVALID_ARGUMENT');
  const kept = lessEqual(rate, random(node.randomKey(), x.dims));
  const wide = widen(x);
  return [cast(div(mul(wide, cast(kept, wide.dtype)), cast(sub(1, rate), wide.dtype)), x.dtype), kept];
}

export const RANDOM: Rules = {
  RandomNormal: drawing(normal, ownShape),
  RandomNormalLike: drawing(normal, inputShape),
  RandomUniform: drawing(uniform, ownShape),
  RandomUniformLike: drawing(uniform, inputShape),
  Bernoulli: drawing(bernoulli, inputShape),
  Multinomial: { since: 7, isRandom: always, lower: multinomial },
  Dropout: { since: 7, isRandom: ({ inputs }) => Boolean(inputs[2]), lower: dropout },
};
