import * as core from '@sinter/core';
import { type DType, invalid, type Shape, show } from '@sinter/core';
import { parameter as deferred } from '../nn/initial.js';
import { record } from '../record.js';
import type { Tensor } from '../tensor.js';
import { Variable } from '../variable.js';
import { leavesByName, type Trainable } from './named.js';

/** A variable that is full of one number, on the device of `neighbour`. */
export const filledBeside = (neighbour: Tensor, shape: Shape, value: number, dtype: DType): Variable =>
  deferred(() => record('variable', [neighbour], () => core.full(shape, value, dtype)));

/** A parameter and its gradient. */
export interface Matched {
  readonly name: string;
  readonly parameter: Variable;
  readonly gradient: Tensor;
}

/** The parameters that were trainable when an optimiser or an accumulator was made. */
export class TrainedNames {
  /**
   * Each parameter once, by the first of its names. They are sorted, so that what a checkpoint holds by position does
   * not depend on the order of the properties.
   */
  readonly entries: readonly (readonly [string, Variable])[];
  private readonly byName = new Map<string, Variable>();

  constructor(op: string, trainable: Trainable) {
    const firsts = new Map<Variable, string>();
    for (const [name, parameter] of leavesByName(op, 'the parameters', trainable)) {
      const reject = (problem: string): never => invalid(op, `the parameter ${JSON.stringify(name)} ${problem}`);
      if (!(parameter instanceof Variable)) throw reject('is a plain tensor; make it with variable(tensor)');
      if (!core.isFloat(parameter.dtype)) reject(`must be a float, not ${parameter.dtype}`);
      this.byName.set(name, parameter);
      if (!firsts.has(parameter)) firsts.set(parameter, name);
    }
    if (firsts.size === 0) invalid(op, 'there are no parameters to train');
    this.entries = [...firsts]
      .map(([parameter, name]) => [name, parameter] as const)
      .sort(([a], [b]) => (a < b ? -1 : 1));
  }

  /** The parameters that have gradients. One with several names has its whole gradient under each, so it takes the first. */
  match(op: string, gradients: object): Matched[] {
    const matched = new Map<Variable, Matched>();
    for (const [name, gradient] of leavesByName(op, 'the gradients', gradients)) {
      const reject = (problem: string): never => invalid(op, `the gradient ${JSON.stringify(name)} ${problem}`);
      const parameter =
        this.byName.get(name) ?? reject('belongs to no parameter that was trainable when the optimiser was made');
      if (!core.sameShape(gradient.shape, parameter.shape) || !core.isFloat(gradient.dtype)) {
        reject(`must be floats of the shape ${show(parameter.shape)}, not a ${gradient.dtype}${show(gradient.shape)}`);
      }
      if (!matched.has(parameter)) matched.set(parameter, { name, parameter, gradient });
    }
    return [...matched.values()];
  }
}
