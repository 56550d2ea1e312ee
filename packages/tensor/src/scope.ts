import { invalid } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { assignOwner, scopes, Tensor } from './tensor.js';

/** Every tensor that can be reached through arrays, maps, sets and the properties of objects. */
function tensorsIn(root: unknown): Set<Tensor> {
  const found = new Set<Tensor>();
  const reached = new Set([root]);
  for (const item of reached) {
    if (item instanceof Tensor) found.add(item);
    else if (typeof item === 'object' && item !== null && !ArrayBuffer.isView(item)) {
      const children = item instanceof Map || item instanceof Set ? item.values() : Object.values(item);
      for (const child of children) if (typeof child === 'object') reached.add(child);
    }
  }
  return found;
}

export function checkSynchronous(op: string, work: unknown): void {
  if (typeof work !== 'function' || work.constructor.name === 'AsyncFunction') {
    invalid(op, 'it takes a synchronous function, because it ends as soon as the function returns');
  }
}

/**
 * Calls `work`, and disposes every tensor that it made except those in its result, however deeply they are nested.
 * When the outermost scope ends, its work is sent to the device as one program.
 *
 * `work` must be synchronous. It may return `tensor.data()`, since a read outlives its tensor.
 *
 * @example
 * const y = sn.scope(() => sn.relu(sn.add(sn.matmul(x, w), b)));
 */
export function scope<Result>(work: () => Result): Result {
  checkSynchronous('scope', work);
  return within(work, scopes.length === 0);
}

/** As `scope`, but never a flush, so that its work fuses with what follows. It is for a layer's own temporaries. */
export const innerScope = <Result>(work: () => Result): Result => within(work, false);

function within<Result>(work: () => Result, sends: boolean): Result {
  const made: Tensor[] = [];
  let kept: Set<Tensor> | undefined;
  scopes.push(made);
  try {
    const result = work();
    kept = tensorsIn(result);
    return result;
  } finally {
    scopes.pop();
    close(made, kept, sends);
  }
}

function close(made: readonly Tensor[], kept: ReadonlySet<Tensor> | undefined, sends: boolean): void {
  const runtimes = new Set<Runtime>();
  for (const tensor of made) {
    runtimes.add(tensor.own.runtime);
    if (!kept?.has(tensor)) tensor.dispose();
    else if (!tensor.disposed) assignOwner(tensor);
  }
  for (const runtime of runtimes) {
    if (sends) runtime.flush();
    else runtime.pause();
  }
}

/** Disposes a tensor, or every tensor in nested arrays, maps, sets and objects. */
export function dispose(tensors: unknown): void {
  for (const tensor of tensorsIn(tensors)) tensor.dispose();
}
