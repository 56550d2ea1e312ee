import * as core from '@sinter/core';
import { invalid, kindOf, show, type Value } from '@sinter/core';
import { checkNumber } from '../arguments.js';
import { add, cast, mul, where } from '../ops/index.js';
import { onEachDevice } from '../placement.js';
import { record } from '../record.js';
import { scope } from '../scope.js';
import { handleOf, Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import type { Trainable } from './named.js';
import { filledBeside, type Matched, TrainedNames } from './parameters.js';
import { isSchedule, type Schedule } from './schedules.js';

/** What every optimiser takes. */
export interface OptimizerOptions {
  /** One number, or one for each parameter. It is 0.001 by default. */
  readonly learningRate?: PerParameter;
  /** Scales the learning rate at each step. */
  readonly schedule?: Schedule;
  /** One number, or one for each parameter. It is 0 for `SGD` and 0.01 for `AdamW` by default. */
  readonly weightDecay?: PerParameter;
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
  /** Its rate, as a share of `learningRate`. */
  readonly share: number;
}

/** One number for every parameter, or a function that gives each its own. */
export type PerParameter = number | ((name: string, parameter: Variable) => number);

function numbersFor(op: string, option: string, given: PerParameter, entries: TrainedNames['entries']): number[] {
  return entries.map(([name, parameter]) => {
    if (typeof given !== 'function') return checkNumber(op, option, given, 'zero or more');
    if (isSchedule(given))
      invalid(op, `${option} must be a number, or a function of a parameter's name; pass a schedule as \`schedule\``);
    return checkNumber(op, `${option} for ${JSON.stringify(name)}`, given(name, parameter), 'zero or more');
  });
}

/** The base of `SGD` and `AdamW`. All of its state is variables, so its steps can be compiled. */
export abstract class Optimizer implements Disposable {
  /**
   * A float32 scalar: the rate before the schedule. Assigning to it compiles nothing new. If parameters have their own
   * rates, it is the largest, and the others keep their proportion to it.
   */
  readonly learningRate: Variable;
  /** An int32 scalar: how many steps were taken. */
  readonly steps: Variable;
  // These are hidden from `dispose(nested)`, which must not reach the model through its optimiser.
  readonly #rule: Rule;
  readonly #schedule: Schedule | undefined;
  readonly #names: TrainedNames;
  readonly #trained = new Map<Variable, Trained>();
  /** How many updates each parameter has had. It is fewer than `steps` for one that was frozen for a while. */
  readonly #counts: Variable | undefined;

  /** @internal */
  constructor(trainable: Trainable, options: OptimizerOptions, rule: Rule) {
    const { learningRate = 0.001, schedule, weightDecay = rule.weightDecay } = options;
    this.#names = new TrainedNames(rule.name, trainable);
    const parameters = this.#names.entries;
    const rates = numbersFor(rule.name, 'learningRate', learningRate, parameters);
    const largest = rates.reduce((a, b) => Math.max(a, b));
    if (schedule !== undefined && typeof schedule !== 'function') {
      invalid(rule.name, `the schedule must be a function, not ${kindOf(schedule)}`);
    }
    const decays = numbersFor(rule.name, 'weightDecay', weightDecay, parameters);

    const [, first] = parameters[0];
    this.#rule = rule;
    this.#schedule = schedule;
    this.learningRate = filledBeside(first, [], largest, 'float32');
    this.steps = filledBeside(first, [], 0, 'int32');
    this.#counts = rule.corrections && filledBeside(first, [parameters.length], 0, 'int32');
    for (const [place, [, parameter]] of parameters.entries()) {
      const slots = rule.slots.map(() =>
        filledBeside(parameter, parameter.shape, 0, core.accumulatorOf(parameter.dtype)),
      );
      const share = largest > 0 ? rates[place] / largest : 1;
      this.#trained.set(parameter, { place, parameter, slots, weightDecay: decays[place], share });
    }
  }

  /** Updates each parameter that has a gradient and is not frozen. It borrows the gradients, which are nested as `grad` gives them. */
  step(gradients: object): void {
    this.stepIf(gradients, undefined);
  }

  /**
   * As `step`, but where the scalar `condition` is false on the device, nothing changes.
   * @internal
   */
  stepIf(gradients: object, condition: Tensor | undefined): void {
    const active = this.#names
      .match('step', gradients)
      .map((matched) => ({ ...this.#find(matched), gradient: matched.gradient }))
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
    const slots = this.#names.entries.flatMap(([name, parameter]) =>
      (this.#trained.get(parameter) as Trained).slots.map((slot, i) => [`${this.#rule.slots[i]}.${name}`, slot]),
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

  #find({ name, parameter }: Matched): Trained {
    const trained = this.#trained.get(parameter) as Trained;
    if (trained.slots.every(({ own }) => own.runtime === parameter.own.runtime)) return trained;
    const problem = 'has moved to another device; make the optimiser after moving the model';
    return invalid('step', `the gradient ${JSON.stringify(name)} belongs to a parameter that ${problem}`);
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
    const { place, parameter, slots, weightDecay, share } = trained;
    const wide = (x: Tensor): Value => core.cast(handleOf('step', x).value, core.accumulatorOf(parameter.dtype));
    const results = this.#rule.apply({
      weight: wide(parameter),
      gradient: wide(gradient),
      slots: slots.map(wide),
      rate: share === 1 ? wide(rate) : core.mul(wide(rate), share),
      weightDecay,
      corrections: corrections.map((all) => core.reshape(core.narrow(wide(all), 0, place, 1), [])),
    });
    return [parameter, ...slots].map((target, i) => [
      target,
      record('step', [parameter], () => core.cast(results[i], target.dtype)),
    ]);
  }
}
