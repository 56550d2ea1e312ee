import * as core from '@sinter/core';
import { invalid } from '@sinter/core';
import type { Gradients } from '../grad.js';
import { add, cast, div, mul, where, zerosLike } from '../ops/index.js';
import { onEachDevice } from '../placement.js';
import { innerScope, scope } from '../scope.js';
import { Tensor } from '../tensor.js';
import { mapParams, mapTree, parametersOf } from '../tree.js';
import type { Variable } from '../variable.js';
import type { Trainable } from './named.js';
import { filledBeside, TrainedNames } from './parameters.js';

const OP = 'Accumulator';

/**
 * Averages the gradients of several batches, for one step of an optimiser. Its state is variables, so its methods can be
 * compiled. The sums are kept in at least float32.
 *
 * @example
 * for (const batch of batches) accumulator.add(sn.grad(lossOf)(model, batch));
 * optimizer.step(accumulator.take());
 */
export class Accumulator<Params extends Trainable = Trainable> implements Disposable {
  readonly #names: TrainedNames;
  readonly #sums: ReadonlyMap<Variable, Variable>;
  /** The gradients' structure, with a parameter in the place of each. */
  readonly #outline: unknown;
  readonly #weight: Variable;

  /** It takes what an optimiser does. */
  constructor(trainable: Params) {
    this.#names = new TrainedNames(OP, trainable);
    const parameters = this.#names.entries.map(([, parameter]) => parameter);
    this.#sums = new Map(parameters.map((x) => [x, filledBeside(x, x.shape, 0, core.accumulatorOf(x.dtype))]));
    this.#outline = mapParams(
      OP,
      'the parameters',
      trainable,
      (x) => x,
      (module) => Object.fromEntries(parametersOf(OP, module)),
    );
    this.#weight = filledBeside(parameters[0], [], 0, 'float32');
  }

  /** Adds one batch's gradients, which it borrows. `weight` is its part in the mean, such as its number of tokens. */
  add(gradients: object, weight: number | Tensor = 1): void {
    if (weight instanceof Tensor ? weight.ndim > 0 : !(weight >= 0 && Number.isFinite(weight))) {
      invalid(
        'add',
        `the weight must be a scalar tensor, or a number that is zero or more, not ${weight instanceof Tensor ? core.show(weight.shape) : core.quoted(weight)}`,
      );
    }
    const matched = this.#names.match('add', gradients);
    scope(() => {
      const share = add(zerosLike(this.#weight), weight instanceof Tensor ? cast(weight, 'float32') : weight);
      const shareFor = onEachDevice([share]);
      const changes = matched.map(({ parameter, gradient }) => {
        const sum = this.#sums.get(parameter) as Variable;
        return [sum, add(sum, mul(cast(gradient, sum.dtype), cast(shareFor(sum)[0], sum.dtype)))] as const;
      });
      for (const [sum, next] of changes) sum.assign(next);
      this.#weight.assign(add(this.#weight, share));
    });
  }

  /** The weighted mean of what was added, nested as `grad` gives it, or zeros if nothing was. It then starts again. */
  take(): Gradients<Params> {
    return innerScope(() => {
      const totalFor = onEachDevice([where(cast(this.#weight, 'bool'), this.#weight, 1)]);
      const means = new Map<Tensor, Tensor>();
      for (const [parameter, sum] of this.#sums) means.set(parameter, div(sum, cast(totalFor(sum)[0], sum.dtype)));
      for (const own of Object.values(this.state())) own.assign(zerosLike(own));
      return mapTree(this.#outline, (parameter) => means.get(parameter) as Tensor) as Gradients<Params>;
    });
  }

  /** The accumulator's own variables by name, for checkpoints. */
  state(): Record<string, Variable> {
    const sums = this.#names.entries.map(([name, parameter]) => [`sum.${name}`, this.#sums.get(parameter)]);
    return { weight: this.#weight, ...Object.fromEntries(sums) };
  }

  /** Frees its own variables, and leaves the parameters. */
  dispose(): void {
    for (const own of Object.values(this.state())) own.dispose();
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }
}
