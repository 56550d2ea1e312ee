import * as core from '@sinter/core';
import { type DType, invalid, kindOf, type Shape, show, type Value } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { Module } from '../nn/module.js';
import { add, cast, mul, where } from '../ops/index.js';
import { onEachDevice } from '../placement.js';
import { record } from '../record.js';
import { innerScope, scope } from '../scope.js';
import { namedTensors } from '../state.js';
import { handleOf, Tensor } from '../tensor.js';
import { Variable, variable } from '../variable.js';
import type { Schedule } from './schedules.js';

/** What an optimiser trains: a module's parameters as they are now, or variables by name. */
export type Trainable = Module | Readonly<Record<string, Variable>>;

/** Gradients by the names of their parameters, as `grad` gives them. */
export type Gradients = Readonly<Record<string, Tensor>>;

/** What every optimiser takes. */
export interface OptimizerOptions {
  /** 0.001 by default. */
  readonly learningRate?: number;
  /** Scales the learning rate at each step. */
  readonly schedule?: Schedule;
  /** One number, or one for each parameter. It is 0 for `SGD` and 0.01 for `AdamW` by default. */
  readonly weightDecay?: number | ((name: string, parameter: Variable) => number);
}

/** One parameter's part in a step. All its values have one dtype, of 32 bits or more. */
export interface Update {
  readonly weight: Value;
  readonly gradient: Value;
  readonly slots: readonly Value[];
  readonly rate: Value;
  readonly weightDecay: number;
  /** The parameter's own element of each of the rule's `corrections`. */
  readonly corrections: readonly Value[];
}

/** An optimiser's arithmetic. */
export interface Rule {
  readonly name: string;
  readonly weightDecay: number;
  /** The names of the tensors that it keeps for each parameter. They start as zeros. */
  readonly slots: readonly string[];
  /** Factors that depend on how many updates a parameter has had, this one included, for all parameters at once. */
  readonly corrections?: readonly ((counts: Value) => Value)[];
  /** The new weight, then the new slots. */
  apply(update: Update): Value[];
}

interface Trained {
  readonly place: number;
  readonly parameter: Variable;
  readonly slots: readonly Variable[];
  readonly weightDecay: number;
}

/** A variable that is full of one number, on the device of `neighbour`. */
export const filledBeside = (neighbour: Tensor, shape: Shape, value: number, dtype: DType): Variable =>
  innerScope(() => variable(record('variable', [neighbour], () => core.full(shape, value, dtype))));

/** Sorted by name, so that what a checkpoint holds by position does not depend on the order of the properties. */
function parametersOf(op: string, trainable: Trainable): [string, Variable][] {
  const entries = namedTensors(op, trainable instanceof Module ? trainable.parameters() : trainable);
  if (entries.length === 0) invalid(op, 'there are no parameters to train');
  const seen = new Set<Variable>();
  for (const [name, parameter] of entries) {
    const reject = (problem: string): never => invalid(op, `the parameter ${JSON.stringify(name)} ${problem}`);
    if (!(parameter instanceof Variable)) reject('is a plain tensor; make it with variable(tensor)');
    if (!core.isFloat(parameter.dtype)) reject(`must be a float, not ${parameter.dtype}`);
    if (seen.size === seen.add(parameter).size) reject('is listed twice, under two names');
  }
  return entries.sort(([a], [b]) => (a < b ? -1 : 1));
}

/** The base of `SGD` and `AdamW`. All of its state is variables, so its steps can be compiled. */
export abstract class Optimizer implements Disposable {
  /** A float32 scalar: the rate before the schedule. Assigning to it compiles nothing new. */
  readonly learningRate: Variable;
  /** An int32 scalar: how many steps were taken. */
  readonly steps: Variable;
  // These are hidden from `dispose(nested)`, which must not reach the model through its optimiser.
  readonly #rule: Rule;
  readonly #schedule: Schedule | undefined;
  readonly #trained = new Map<string, Trained>();
  /** How many updates each parameter has had. It is fewer than `steps` for one that was frozen for a while. */
  readonly #counts: Variable | undefined;

  /** @internal */
  constructor(trainable: Trainable, options: OptimizerOptions, rule: Rule) {
    const { learningRate = 0.001, schedule, weightDecay = rule.weightDecay } = options;
    const parameters = parametersOf(rule.name, trainable);
    checkBounds(rule.name, 'zero or more', { learningRate });
    if (schedule !== undefined && typeof schedule !== 'function') {
      invalid(rule.name, `the schedule must be a function, not ${kindOf(schedule)}`);
    }
    const decays = parameters.map((entry) => (typeof weightDecay === 'function' ? weightDecay(...entry) : weightDecay));
    for (const decay of decays) checkBounds(rule.name, 'zero or more', { weightDecay: decay });

    const [, first] = parameters[0];
    this.#rule = rule;
    this.#schedule = schedule;
    this.learningRate = filledBeside(first, [], learningRate, 'float32');
    this.steps = filledBeside(first, [], 0, 'int32');
    this.#counts = rule.corrections && filledBeside(first, [parameters.length], 0, 'int32');
    for (const [place, [name, parameter]] of parameters.entries()) {
      const slots = rule.slots.map(() =>
        filledBeside(parameter, parameter.shape, 0, core.accumulatorOf(parameter.dtype)),
      );
      this.#trained.set(name, { place, parameter, slots, weightDecay: decays[place] });
    }
  }

  /** Updates each parameter that has a gradient and is not frozen. It borrows the gradients. */
  step(gradients: Gradients): void {
    this.stepIf(gradients, undefined);
  }

  /**
   * As `step`, but where the scalar `condition` is false on the device, nothing changes.
   * @internal
   */
  stepIf(gradients: Gradients, condition: Tensor | undefined): void {
    const active = namedTensors('step', gradients)
      .map(([name, gradient]) => ({ ...this.#find(name, gradient), gradient }))
      .filter(({ parameter }) => parameter.trainable);
    scope(() => {
      const changes: [Variable, Tensor][] = [[this.steps, add(this.steps, 1)]];
      const shared = [this.#rate()];
      if (this.#counts) {
        const counts = this.#countsAfter(this.#counts, active);
        changes.push([this.#counts, counts]);
        for (const correct of this.#rule.corrections ?? []) {
          shared.push(record('step', [counts], (from) => correct(core.cast(from.tensor(counts), 'float32'))));
        }
      }
      const sharedWith = onEachDevice(shared);
      for (const each of active) changes.push(...this.#update(each, each.gradient, sharedWith(each.parameter)));
      const conditionFor = onEachDevice(condition ? [condition] : []);
      const chosen = changes.map(([old, next]) => (condition ? where(conditionFor(old)[0], next, old) : next));
      for (const [i, [target]] of changes.entries()) target.assign(chosen[i]);
    });
  }

  /** The optimiser's own variables by name, for checkpoints. */
  state(): Record<string, Variable> {
    const slots = [...this.#trained].flatMap(([name, trained]) =>
      trained.slots.map((slot, i) => [`${this.#rule.slots[i]}.${name}`, slot]),
    );
    const counts = this.#counts && { counts: this.#counts };
    return { learningRate: this.learningRate, steps: this.steps, ...counts, ...Object.fromEntries(slots) };
  }

  /** Frees the optimiser's own variables, and leaves the parameters. */
  dispose(): void {
    for (const own of Object.values(this.state())) own.dispose();
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }

  #find(name: string, gradient: Tensor): Trained {
    const reject = (problem: string): never => invalid('step', `the gradient ${JSON.stringify(name)} ${problem}`);
    const trained =
      this.#trained.get(name) ?? reject('belongs to no parameter that was trainable when the optimiser was made');
    const { parameter, slots } = trained;
    if (!core.sameShape(gradient.shape, parameter.shape) || !core.isFloat(gradient.dtype)) {
      reject(`must be floats of the shape ${show(parameter.shape)}, not a ${gradient.dtype}${show(gradient.shape)}`);
    }
    if (slots.some(({ own }) => own.runtime !== parameter.own.runtime)) {
      reject('belongs to a parameter that has moved to another device; make the optimiser after moving the model');
    }
    return trained;
  }

  #rate(): Tensor {
    if (!this.#schedule) return this.learningRate;
    const factor = this.#schedule(cast(this.steps, 'float32'));
    if (!(factor instanceof Tensor) || factor.shape.length > 0) {
      const got = factor instanceof Tensor ? `the shape ${show(factor.shape)}` : kindOf(factor);
      invalid('step', `the schedule must give a scalar tensor, not ${got}`);
    }
    return mul(this.learningRate, cast(factor, 'float32'));
  }

  #countsAfter(counts: Variable, active: readonly Trained[]): Tensor {
    if (active.length === counts.size) return add(counts, 1);
    const increments = new Int32Array(counts.size);
    for (const { place } of active) increments[place] = 1;
    const { runtime } = counts.own;
    return add(counts, new Tensor(runtime, runtime.fromHost(increments, counts.shape, 'int32')));
  }

  #update(trained: Trained, gradient: Tensor, [rate, ...corrections]: readonly Tensor[]): [Variable, Tensor][] {
    const { place, parameter, slots, weightDecay } = trained;
    const wide = (x: Tensor): Value => core.cast(handleOf('step', x).value, core.accumulatorOf(parameter.dtype));
    const results = this.#rule.apply({
      weight: wide(parameter),
      gradient: wide(gradient),
      slots: slots.map(wide),
      rate: wide(rate),
      weightDecay,
      corrections: corrections.map((all) => core.reshape(core.narrow(wide(all), 0, place, 1), [])),
    });
    return [parameter, ...slots].map((target, i) => [
      target,
      record('step', [parameter], () => core.cast(results[i], target.dtype)),
    ]);
  }
}
