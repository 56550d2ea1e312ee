import { type DType, invalid, kindOf } from '@sinter/core';
import { type DeviceName, type Runtime, runtimeNamed, unnest, withDevice } from '@sinter/runtime';
import { Module } from '../nn/module.js';
import { cast } from '../ops/elementwise.js';
import { checkSynchronous, innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import type { Variable } from '../variable.js';
import { FACE } from './face.js';
import { isDtype, moved } from './moves.js';

/** Tensors in arrays and plain objects, with a plain tensor in place of each variable. */
export type Plain<Tree> = Tree extends Tensor
  ? Tensor
  : Tree extends object
    ? { -readonly [Name in keyof Tree]: Plain<Tree[Name]> }
    : Tree;

/** All are copied before any is rebound, so that a module is never left on two devices for want of memory. */
function relocate(variables: readonly Variable[], target: Runtime): void {
  innerScope(() => {
    const copies = variables.map((variable) => moved(variable, target));
    for (const [i, variable] of variables.entries()) variable.relocate(copies[i]);
  });
}

/**
 * Moves a module's variables to a device, and returns the module. Do it before making its optimiser.
 *
 * @example
 * sn.to(model.head, 'cuda:1');
 */
export function to<Moved extends Module>(module: Moved, device: DeviceName): Moved;
/**
 * Copies a tensor, or tensors nested in arrays and plain objects, to a device or a dtype. Gradients flow back across
 * the copy. Between GPUs, the host waits for nothing.
 *
 * @example
 * const logits = model.head.forward(sn.to(model.body.forward(x), 'cuda:1'));
 */
export function to<Tree extends object>(tensors: Tree, target: DeviceName | DType): Plain<Tree>;
export function to(given: object, target: DeviceName | DType): unknown {
  if (given instanceof Module) {
    relocate([...new Set(Object.values(given.state()))], runtimeNamed(target));
    return given;
  }
  if (typeof given !== 'object' || given === null) invalid('to', `it takes tensors or a module, not ${kindOf(given)}`);
  const nest = unnest('to', 'tensors', given, FACE.isTensor);
  const copy = (x: Tensor): Tensor => (isDtype(target) ? cast(x, target) : moved(x, runtimeNamed(target)));
  return innerScope(() => nest.rebuild(nest.leaves.map(copy)));
}

/**
 * Calls `work` with another device as the one that new tensors are made on.
 *
 * @example
 * const head = sn.onDevice('cuda:1', () => new sn.nn.Linear(512, 10));
 */
export function onDevice<Result>(device: DeviceName, work: () => Result): Result {
  checkSynchronous('onDevice', work);
  return withDevice(device, work);
}
