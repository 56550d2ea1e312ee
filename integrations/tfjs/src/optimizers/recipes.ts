import {
  adadeltaUpdate,
  adagradUpdate,
  adamaxUpdate,
  adamUpdate,
  add,
  type Decay,
  div,
  momentumUpdate,
  mul,
  neg,
  rmspropUpdate,
  sgdUpdate,
  type UpdateRule,
  type Value,
} from '@sinter/core';
import {
  AdadeltaOptimizer,
  AdagradOptimizer,
  AdamaxOptimizer,
  AdamOptimizer,
  engine,
  MomentumOptimizer,
  type Optimizer,
  RMSPropOptimizer,
  SGDOptimizer,
  type Tensor,
  type Variable,
} from '@tensorflow/tfjs-core';
import type { Inputs } from '../kernel.js';

/** One kind of state, as tfjs's optimiser keeps it: a variable for each weight, by the weight's position. */
export interface Slot {
  readonly list: { originalName: string; variable: Variable }[];
  /** What follows the weight's name in the variable's. */
  readonly suffix: string;
  readonly initial?: number;
}

/** One step of an optimiser, read from its fields as they are now. */
export interface Recipe {
  /** Names all that `update` and `advance` depend on, apart from their scalars. */
  readonly key: string;
  readonly slots: readonly Slot[];
  /** Numbers and scalar tensors. Both are data, so a schedule compiles nothing. */
  readonly scalars: Readonly<Record<string, number | Tensor>>;
  readonly update: UpdateRule<Inputs>;
  /** The next value of each scalar that is a variable. */
  readonly advance?: Readonly<Record<string, (scalars: Inputs) => Value>>;
}

type Slots<Name extends string> = Record<Name, Slot['list']>;
type Numbers<Name extends string> = Record<Name, number>;
type Tensors<Name extends string> = Record<Name, Tensor>;

const decayOf = (name: string, kept: number): Numbers<string> => ({ [name]: kept, [`${name}Rest`]: 1 - kept });
const decayIn = (scalars: Inputs, name: string): Decay => ({ kept: scalars[name], fresh: scalars[`${name}Rest`] });

/** Adapts a rule of core's to the flat scalars. */
const applying =
  <Settings>(rule: UpdateRule<Settings>, settingsOf: (scalars: Inputs) => Settings): UpdateRule<Inputs> =>
  (weight, gradient, state, scalars) =>
    rule(weight, gradient, state, settingsOf(scalars));

// These two keep the negated rate in the tensor `c`, and ignore a change to `learningRate`.
const sgd = ({ c }: Tensors<'c'>): Recipe => ({
  key: 'sgd',
  slots: [],
  scalars: { c },
  update: applying(sgdUpdate, (s) => ({ rate: neg(s.c) })),
});

const momentum = (o: Tensors<'c' | 'm'> & Slots<'accumulations'> & { useNesterov: boolean }): Recipe => ({
  key: `momentum ${o.useNesterov}`,
  slots: [{ list: o.accumulations, suffix: 'momentum' }],
  scalars: { c: o.c, m: o.m },
  update: applying(momentumUpdate, (s) => ({ rate: neg(s.c), momentum: s.m, nesterov: o.useNesterov })),
});

const adagrad = (o: Numbers<'learningRate' | 'initialAccumulatorValue'> & Slots<'accumulatedGrads'>): Recipe => ({
  key: 'adagrad',
  slots: [{ list: o.accumulatedGrads, suffix: 'accumulator', initial: o.initialAccumulatorValue }],
  scalars: { rate: o.learningRate, epsilon: engine().backend.epsilon() },
  update: applying(adagradUpdate, ({ rate, epsilon }) => ({ rate, epsilon })),
});

const adadelta = (
  o: Numbers<'learningRate' | 'rho' | 'epsilon'> & Slots<'accumulatedGrads' | 'accumulatedUpdates'>,
): Recipe => ({
  key: 'adadelta',
  slots: [
    { list: o.accumulatedGrads, suffix: 'accum_grad' },
    { list: o.accumulatedUpdates, suffix: 'accum_var' },
  ],
  scalars: { rate: o.learningRate, epsilon: o.epsilon, ...decayOf('rho', o.rho) },
  update: applying(adadeltaUpdate, (s) => ({ rate: s.rate, epsilon: s.epsilon, decay: decayIn(s, 'rho') })),
});

const rmsprop = (
  o: Numbers<'learningRate' | 'decay' | 'momentum' | 'epsilon'> &
    Slots<'accumulatedMeanSquares' | 'accumulatedMoments' | 'accumulatedMeanGrads'> & { centered: boolean },
): Recipe => ({
  key: `rmsprop ${o.centered}`,
  slots: [
    { list: o.accumulatedMeanSquares, suffix: 'rms' },
    { list: o.accumulatedMoments, suffix: 'momentum' },
    ...(o.centered ? [{ list: o.accumulatedMeanGrads, suffix: 'mg' }] : []),
  ],
  scalars: { rate: o.learningRate, momentum: o.momentum, epsilon: o.epsilon, ...decayOf('decay', o.decay) },
  update: applying(rmspropUpdate, (s) => ({
    rate: s.rate,
    momentum: s.momentum,
    epsilon: s.epsilon,
    decay: decayIn(s, 'decay'),
  })),
});

type AdamFields = Numbers<'learningRate' | 'beta1' | 'beta2' | 'epsilon'> &
  Tensors<'accBeta1'> &
  Slots<'accumulatedFirstMoment'>;

const adamScalars = (o: AdamFields): Recipe['scalars'] => ({
  rate: o.learningRate,
  epsilon: o.epsilon,
  firstPower: o.accBeta1,
  ...decayOf('first', o.beta1),
  ...decayOf('second', o.beta2),
});

const adamSettings = (s: Inputs) => ({
  rate: s.rate,
  epsilon: s.epsilon,
  firstPower: s.firstPower,
  secondPower: s.secondPower,
  first: decayIn(s, 'first'),
  second: decayIn(s, 'second'),
});

const adam = (o: AdamFields & Tensors<'accBeta2'> & Slots<'accumulatedSecondMoment'>): Recipe => ({
  key: 'adam',
  slots: [
    { list: o.accumulatedFirstMoment, suffix: 'm' },
    { list: o.accumulatedSecondMoment, suffix: 'v' },
  ],
  scalars: { ...adamScalars(o), secondPower: o.accBeta2 },
  update: applying(adamUpdate, adamSettings),
  advance: { firstPower: (s) => mul(s.firstPower, s.first), secondPower: (s) => mul(s.secondPower, s.second) },
});

const adamax = (
  o: AdamFields & Numbers<'decay'> & Tensors<'iteration'> & Slots<'accumulatedWeightedInfNorm'>,
): Recipe => ({
  key: 'adamax',
  slots: [
    { list: o.accumulatedFirstMoment, suffix: 'm' },
    { list: o.accumulatedWeightedInfNorm, suffix: 'v' },
  ],
  scalars: { ...adamScalars(o), decay: o.decay, iteration: o.iteration },
  update: applying(adamaxUpdate, (s) => ({ ...adamSettings(s), rate: div(s.rate, add(mul(s.iteration, s.decay), 1)) })),
  advance: { firstPower: (s) => mul(s.firstPower, s.first), iteration: (s) => add(s.iteration, 1) },
});

/** Each built-in optimiser's prototype, with what reads its private fields. */
export const RECIPES: readonly (readonly [Optimizer, (fields: never) => Recipe])[] = [
  [SGDOptimizer.prototype, sgd],
  [MomentumOptimizer.prototype, momentum],
  [AdagradOptimizer.prototype, adagrad],
  [AdadeltaOptimizer.prototype, adadelta],
  [RMSPropOptimizer.prototype, rmsprop],
  [AdamOptimizer.prototype, adam],
  [AdamaxOptimizer.prototype, adamax],
];
