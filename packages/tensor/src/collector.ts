// Frees the tensors that no scope owns, once nothing can reach them. Finalisers alone are not enough: they run only
// between tasks, and the garbage collector does not see how much device memory a small object stands for.

import { setFlagsFromString } from 'node:v8';
import { type Context, createContext, Script } from 'node:vm';
import { byteLengthOf } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import type { Handle } from './tensor.js';

/** What a tensor counts as at least, so that the host memory behind many small ones is bounded too. */
const LEAST_BYTES = 2 ** 15;

/** Between these, a collection is due when the new tensors take half of what the device has left. */
const [LEAST_GROWTH, MOST_GROWTH] = [2 ** 22, 2 ** 32];

/** How many weak references are made before their targets are let go. */
const MOST_KEPT = 4096;

/** The bytes of a device's watched tensors: now, and at their lowest since the last collection. */
interface Account {
  bytes: number;
  lowest: number;
}

const accounts = new WeakMap<Runtime, Account>();
const watched = new Map<Handle, { owner: WeakRef<object>; account: Account; bytes: number }>();
const finaliser = new FinalizationRegistry(release);

/** Gives up a handle's hold. A second call does nothing. */
export function release(handle: Handle): void {
  if (handle.released) return;
  handle.released = true;
  handle.runtime.release(handle.value);
  const entry = watched.get(handle);
  if (!entry) return;
  watched.delete(handle);
  finaliser.unregister(handle);
  entry.account.bytes -= entry.bytes;
  entry.account.lowest = Math.min(entry.account.lowest, entry.account.bytes);
}

let sandbox: { readonly context: Context; readonly nothing: Script } | undefined;
let kept = 0;

/**
 * A weak reference keeps its target alive until the next microtask checkpoint, which a synchronous loop never reaches.
 * A context with its own queue has one after each script, and runs none of the program's own microtasks there.
 */
function endKeeping(): Context {
  if (!sandbox) {
    const exposed = typeof globalThis.gc === 'function';
    if (!exposed) setFlagsFromString('--expose-gc');
    sandbox = { context: createContext({}, { microtaskMode: 'afterEvaluate' }), nothing: new Script('') };
    if (!exposed) setFlagsFromString('--no-expose-gc');
  }
  sandbox.nothing.runInContext(sandbox.context);
  kept = 0;
  return sandbox.context;
}

function collect(account: Account): void {
  new Script('globalThis.gc?.()').runInContext(endKeeping());
  for (const [handle, { owner }] of watched) if (!owner.deref()) release(handle);
  account.lowest = account.bytes;
}

function isDue({ bytes, lowest }: Account, runtime: Runtime): boolean {
  if (bytes - lowest < LEAST_GROWTH) return false;
  const { limit, used } = runtime.device.budget;
  return bytes - lowest > Math.min((limit - used) / 2, MOST_GROWTH);
}

/**
 * Releases `handle` once `owner` is garbage. If it `mayCollect`, other garbage may be released during this call, so the
 * caller must hold every value that it still needs.
 */
export function watch(owner: object, handle: Handle, mayCollect: boolean): void {
  const account = accounts.get(handle.runtime) ?? { bytes: 0, lowest: 0 };
  accounts.set(handle.runtime, account);
  const bytes = Math.max(byteLengthOf(handle.value), LEAST_BYTES);
  account.bytes += bytes;
  watched.set(handle, { owner: new WeakRef(owner), account, bytes });
  finaliser.register(owner, handle, handle);
  if (mayCollect && isDue(account, handle.runtime)) collect(account);
  else if (++kept > MOST_KEPT) endKeeping();
}
