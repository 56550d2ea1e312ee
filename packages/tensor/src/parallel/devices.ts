import { type DType, invalid, kindOf } from '@sinter/core';
import { type DeviceName, runtimeNamed, unnest, withDevice } from '@sinter/runtime';
import { convertVariables } from '../nn/conversion.js';
import { Module } from '../nn/module.js';
import { cast } from '../ops/elementwise.js';
import { checkSynchronous, innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import type { Plain } from '../tree.js';
import { FRONTEND } from './frontend.js';
import { isDtype, moved } from './moves.js';

/**
 * As the module's own `to`.
 *
 * @example
 * sn.to(model.head, 'cuda:1');
 */
export function to<Moved extends Module>(module: Moved, target: DeviceName | DType): Moved;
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
    convertVariables(given.state(), target);
    return given;
  }
  if (typeof given !== 'object' || given === null) invalid('to', `it takes tensors or a module, not ${kindOf(given)}`);
  const nest = unnest('to', 'tensors', given, FRONTEND.isTensor);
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
