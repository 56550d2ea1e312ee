// What `grad` takes and gives, by name. A name is a path, such as `encoder.blocks.0.weight`.

import { invalid, kindOf } from '@sinter/core';
import { handleOf, type Tensor } from '../tensor.js';
import { mapParams, parametersOf } from '../tree.js';

/** What an optimiser trains: modules' parameters as they are now, and variables, alone or in arrays and plain objects. */
export type Trainable = object;

/** A module's gradients, by the names of its parameters. */
export type Gradients = Readonly<Record<string, Tensor>>;

/** The live tensors of a tree, with the parameters of its modules. */
export function leavesByName(op: string, what: string, tree: unknown): [string, Tensor][] {
  if (typeof tree !== 'object' || tree === null) {
    invalid(op, `${what} must be tensors and modules in arrays and plain objects, not ${kindOf(tree)}`);
  }
  const found = new Map<string, Tensor>();
  const add = (tensor: Tensor, path: readonly string[]): void => {
    const name = path.join('.');
    handleOf(`${op}: ${JSON.stringify(name)}`, tensor);
    if (found.has(name)) invalid(op, `two of ${what} have the name ${JSON.stringify(name)}`);
    found.set(name, tensor);
  };
  mapParams(op, what, tree, add, (module, path) => {
    for (const [name, variable] of parametersOf(op, module)) add(variable, [...path, name]);
  });
  return [...found];
}

/** Each tensor once. `grad` gives a tied parameter the same gradient under each of its names. */
export const distinctGradients = (op: string, gradients: unknown): Tensor[] => [
  ...new Set(leavesByName(op, 'the gradients', gradients).map(([, gradient]) => gradient)),
];
