// Frees a frontend's forgotten tensors, once nothing can reach them. Finalisers alone are not enough: they run only
// between tasks, and the garbage collector does not see how much device memory a small object stands for.

import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { type Context, createContext, Script } from 'node:vm';
import { byteLengthOf, isOutOfMemory, type Value } from '@sinter/core';
import type { Runtime } from '../runtime.js';

/** One hold on a value. It stands apart from its tensor so that the finaliser can reach it. */
export interface Handle {
  runtime: Runtime;
  value: Value;
  released: boolean;
  /** Set while the collector looks after it. */
  charge?: { readonly account: Account; readonly bytes: number; slot: number };
}

/** What a tensor counts as at least, so that the host memory behind many small ones is bounded too. */
const MIN_BYTES = 2 ** 15;

/** Between these, a collection is due when the new tensors take half of what the device has left. */
const [MIN_GROWTH, MAX_GROWTH] = [2 ** 22, 2 ** 32];

/** How many weak references are made before their targets are let go. */
const MAX_KEPT = 4096;

const YOUNG_MILLISECONDS = 10;

/** How long a finaliser is awaited, in turns of the event loop. */
const MAX_TURNS = 100;

/** The bytes of a device's watched tensors: now, and at their lowest since the last collection. */
interface Account {
  bytes: number;
  lowest: number;
}

const accounts = new WeakMap<Runtime, Account>();
const watched = new Map<Handle, WeakRef<object>>();
/** Each handle that `finaliseSoon` has not passed on yet, at its `slot`, and then its owner. */
const young: (object | undefined)[] = [];
const finaliser = new FinalizationRegistry<Handle | (() => void)>((held) =>
  typeof held === 'function' ? held() : release(held),
);

/** Gives up a handle's hold. A second call does nothing. */
export function release(handle: Handle): void {
  if (handle.released) return;
  handle.released = true;
  handle.runtime.release(handle.value);
  if (!handle.charge) return;
  const { account, bytes, slot } = handle.charge;
  if (slot >= 0) {
    young[slot] = young[slot + 1] = undefined;
  } else {
    watched.delete(handle);
    finaliser.unregister(handle);
  }
  account.bytes -= bytes;
  account.lowest = Math.min(account.lowest, account.bytes);
}

function accountOf(runtime: Runtime): Account {
  let account = accounts.get(runtime);
  if (!account) {
    account = { bytes: 0, lowest: 0 };
    accounts.set(runtime, account);
  }
  return account;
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
  registerYoung();
  new Script('globalThis.gc?.()').runInContext(endKeeping());
  for (const [handle, owner] of watched) if (!owner.deref()) release(handle);
  account.lowest = account.bytes;
}

/** As `collect`, and then waits for the finaliser, which V8 calls for all of a collection's garbage in one task. */
async function collectAndFinalise(account: Account): Promise<void> {
  let finalised = false;
  const mark = (): void =>
    finaliser.register({}, () => {
      finalised = true;
    });
  mark();
  collect(account);
  for (let turn = 0; !finalised && turn < MAX_TURNS; turn++) await nextTurn();
  // Sessions and compiled functions have finalisers of their own.
  await nextTurn();
}

/** Frees all that has been forgotten. */
export const collectGarbage = (runtime: Runtime): Promise<void> => collectAndFinalise(accountOf(runtime));

function isDue({ bytes, lowest }: Account, runtime: Runtime): boolean {
  if (bytes - lowest < MIN_GROWTH) return false;
  return bytes - lowest > Math.min(runtime.device.budget.room / 2, MAX_GROWTH);
}

function charge(handle: Handle, slot = -1): void {
  handle.charge = { account: accountOf(handle.runtime), bytes: Math.max(byteLengthOf(handle.value), MIN_BYTES), slot };
  handle.charge.account.bytes += handle.charge.bytes;
}

/** Releases `handle` in a task after `owner` has become garbage, which `collectingWhenFull` brings about. */
function finaliseWith(owner: object, handle: Handle): void {
  charge(handle);
  finaliser.register(owner, handle, handle);
}

function registerYoung(): void {
  for (let slot = 0; slot < young.length; slot += 2) {
    const handle = young[slot] as Handle | undefined;
    if (!handle?.charge) continue;
    handle.charge.slot = -1;
    finaliser.register(young[slot + 1] as object, handle, handle);
  }
  young.length = 0;
}

/** As `finaliseWith`, after a moment. A finaliser is costly, and most tensors are disposed of before they would get one. */
export function finaliseSoon(owner: object, handle: Handle): void {
  charge(handle, young.length);
  if (young.push(handle, owner) === 2) setTimeout(registerYoung, YOUNG_MILLISECONDS).unref();
}

/**
 * As `finaliseWith`, for code that may never yield, at the price of a weak reference. If it `mayCollect`, other garbage
 * may be released during this call, so the caller must hold every value that it still needs.
 */
export function watch(owner: object, handle: Handle, mayCollect: boolean): void {
  const account = accountOf(handle.runtime);
  finaliseWith(owner, handle);
  watched.set(handle, new WeakRef(owner));
  if (mayCollect && isDue(account, handle.runtime)) collect(account);
  else if (++kept > MAX_KEPT) endKeeping();
}

/** Calls `work`, after a collection if one is due, and once more if it runs out of memory and a collection frees some. */
export async function collectingWhenFull<Result>(runtime: Runtime, work: () => Promise<Result>): Promise<Result> {
  const account = accountOf(runtime);
  if (isDue(account, runtime)) await collectAndFinalise(account);
  try {
    return await work();
  } catch (error) {
    if (!isOutOfMemory(error)) throw error;
    const { budget } = runtime.device;
    const before = budget.used;
    await collectAndFinalise(account);
    if (budget.used >= before) throw error;
    return work();
  }
}
