import * as core from '@sinter/core';
import { checkOptions, invalid, kindOf } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { type Gradients, valueAndGrad } from '../grad.js';
import * as ops from '../ops/index.js';
import { beside } from '../placement.js';
import { innerScope, scope } from '../scope.js';
import { handleOf, type Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { variable } from '../variable.js';
import { measureEach, scaleEach } from './clipping.js';
import { Optimizer } from './optimizer.js';

/** The options of `LossScaler`. */
export interface LossScalerOptions {
  /** 65,536 by default. */
  readonly initialScale?: number;
  /** After this many good steps in a row the scale doubles. 2,000 by default. */
  readonly growthInterval?: number;
}

/** The scale stays where it and its reciprocal are ordinary float32 numbers, so that it can always come back. */
const [MIN_SCALE, MAX_SCALE] = [2 ** -100, 2 ** 100];

/**
 * Dynamic loss scaling, which keeps float16 gradients from underflowing. A step whose gradients are not all finite is
 * skipped, and halves the scale. All of this happens on the device, so it can be compiled. Use one for each optimiser.
 *
 * @example
 * const [loss, gradients] = scaler.valueAndGrad(lossOf)(model, x, y);
 * scaler.step(optimizer, gradients);
 */
export class LossScaler implements Disposable {
  /** A float32 scalar: what the loss is multiplied by. */
  readonly scale: Variable;
  /** An int32 scalar: how many steps were skipped. */
  readonly skipped: Variable;
  /** Good steps since the scale last changed. */
  readonly #streak: Variable;
  readonly #growthInterval: number;

  constructor(options: LossScalerOptions = {}) {
    checkOptions('LossScaler', options, ['initialScale', 'growthInterval']);
    const { initialScale = 65536, growthInterval = 2000 } = options;
    checkBounds('LossScaler', 'more than zero', { initialScale });
    checkBounds('LossScaler', 'a whole number, one or more', { growthInterval });
    [this.scale, this.skipped, this.#streak] = innerScope(() =>
      [ops.tensor(initialScale), ops.zeros([], 'int32'), ops.zeros([], 'int32')].map(variable),
    );
    this.#growthInterval = growthInterval;
  }

  /**
   * As `sn.valueAndGrad`, with the backward pass scaled. What it gives is not: the
   * loss and the gradients can be logged and clipped as they are.
   */
  valueAndGrad<Parameters, Rest extends unknown[], Result extends Tensor | [Tensor, ...unknown[]]>(
    lossOf: (parameters: Parameters, ...rest: Rest) => Result,
  ): (parameters: Parameters, ...rest: Rest) => [Result, Gradients<Parameters>] {
    if (typeof lossOf !== 'function') invalid('valueAndGrad', `it takes a function, not ${kindOf(lossOf)}`);
    const scaledOf = (parameters: Parameters, ...rest: Rest): [Tensor, Result] => {
      const result = lossOf(parameters, ...rest);
      const loss: Tensor = Array.isArray(result) ? result[0] : result;
      const wide = core.accumulatorOf(handleOf('valueAndGrad', loss).value.dtype);
      return [ops.mul(ops.cast(loss, wide), ops.cast(beside(this.scale, loss), wide)), result];
    };
    return (parameters, ...rest) =>
      innerScope(() => {
        const [[, result], gradients] = valueAndGrad(scaledOf)(parameters, ...rest);
        return [result, scaleEach('valueAndGrad', gradients, ops.div(1, this.scale))];
      });
  }

  /** `optimizer.step(gradients)` if they are all finite. Otherwise neither it nor its schedule moves. */
  step(optimizer: Optimizer, gradients: object): void {
    if (!(optimizer instanceof Optimizer)) invalid('step', `it takes an optimiser first, not ${kindOf(optimizer)}`);
    scope(() => {
      const each = measureEach('step', gradients, (gradient) => core.all(core.less(core.abs(gradient), Infinity)));
      const finite = beside(ops.all(each), this.scale);
      optimizer.stepIf(gradients, finite);
      const streak = ops.where(finite, ops.add(this.#streak, 1), 0);
      const grows = ops.greaterEqual(streak, this.#growthInterval);
      const factor = ops.where(finite, ops.where(grows, 2, 1), 0.5);
      this.scale.assign(ops.clamp(ops.mul(this.scale, factor), MIN_SCALE, MAX_SCALE));
      this.#streak.assign(ops.where(grows, 0, streak));
      this.skipped.assign(ops.where(finite, this.skipped, ops.add(this.skipped, 1)));
    });
  }

  /** The scaler's variables by name, for checkpoints. */
  state(): Record<string, Variable> {
    return { scale: this.scale, skipped: this.skipped, streak: this.#streak };
  }

  /** Frees its variables. */
  dispose(): void {
    for (const own of Object.values(this.state())) own.dispose();
  }

  /** As `dispose`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.dispose();
  }
}
