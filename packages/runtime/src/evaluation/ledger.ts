import { PARAMETERS, traverse, type Value } from '@sinter/core';
import type { Storage } from '../storage/storage.js';

/** Where a value can be computed: anywhere (it needs no data), on the host, or only on the device. */
export type Site = 'anywhere' | 'host' | 'device';

/** A run of `compile`. Values that depend on its arguments have no elements. */
export interface Trace {
  open: boolean;
}

/** What the runtime knows of a value. A value is alive while it has a handle, or a user that is alive and pending. */
export class Cell {
  handles = 0;
  users = 0;
  storage: Storage | undefined;
  site: Site = 'device';
  trace: Trace | undefined;
  weight = false;
  /** It is a view of computed values, which a flush leaves alone. */
  isView = false;
  /** A read has computed this once without keeping it. */
  covered = false;

  constructor(readonly ledger: Ledger) {}

  get alive(): boolean {
    return this.handles + this.users > 0;
  }
}

export const cellOf = (value: Value): Cell => value.record as Cell;

const NO_INPUTS: readonly Value[] = [];

/** Retains or releases a value's storage and gives it, if it has any. */
function recount(value: Value, change: 1 | -1): Storage | undefined {
  const { storage } = cellOf(value);
  if (change > 0) storage?.retain();
  else storage?.release();
  return storage;
}

/**
 * Counts references. Only live values count as users, so a value that was recorded and never held pins no memory and
 * needs no disposal.
 */
export class Ledger {
  /** Held values that are not computed yet, oldest first. */
  readonly pending = new Set<Value>();
  /** Live values that are not computed yet. */
  pendingNodes = 0;
  /** Bytes that have lost their last handle, and that pending work still needs. */
  pendingBytes = 0;

  /** Held values that wait for their first use, each with the number of nodes that only it keeps alive. */
  private readonly deferred = new Map<Value, number>();

  /** Takes a held value out of the pending work until something uses it. */
  defer(value: Value): void {
    if (!this.pending.delete(value)) return;
    const nodes = traverse([value]).filter((each) => !cellOf(each).storage).length;
    this.deferred.set(value, nodes);
    this.pendingNodes -= nodes;
  }

  isDeferred(value: Value): boolean {
    return this.deferred.has(value);
  }

  addHandle(value: Value): void {
    const cell = cellOf(value);
    this.resume(value);
    if (!cell.alive) this.spread(value, 1);
    else if (cell.handles === 0 && cell.storage) this.pendingBytes -= cell.storage.bytes;
    cell.handles++;
    if (!cell.storage && !cell.trace && !cell.isView) this.pending.add(value);
  }

  dropHandle(value: Value): void {
    const cell = cellOf(value);
    this.resume(value);
    if (--cell.handles > 0) return;
    if (!cell.storage) this.pending.delete(value);
    else if (cell.weight) cell.storage.weightMarks--;
    cell.weight = false;
    if (!cell.alive) this.spread(value, -1);
    else if (cell.storage) this.pendingBytes += cell.storage.bytes;
  }

  /** Counts a user that is not a value. */
  changeUsers(value: Value, change: 1 | -1): void {
    const cell = cellOf(value);
    const wasAlive = cell.alive;
    cell.users += change;
    if (cell.alive === wasAlive) return;
    if (cell.storage) this.pendingBytes += change * cell.storage.bytes;
    this.spread(value, change);
  }

  /** Makes `value` a leaf that holds `storage`, and lets go of what it was to be computed from. */
  settle(value: Value, storage: Storage): void {
    const cell = cellOf(value);
    this.resume(value);
    if (cell.alive) {
      storage.retain();
      this.spread(value, -1);
      this.pending.delete(value);
      if (cell.handles === 0) this.pendingBytes += storage.bytes;
    }
    value.op = PARAMETERS.input;
    value.inputs = NO_INPUTS;
    cell.storage = storage;
    if (cell.weight) storage.weightMarks++;
  }

  private resume(value: Value): void {
    const nodes = this.deferred.size > 0 ? this.deferred.get(value) : undefined;
    if (nodes === undefined) return;
    this.deferred.delete(value);
    this.pendingNodes += nodes;
    this.pending.add(value);
  }

  /** Passes on to its inputs that `root` has come alive, or has died. */
  private spread(root: Value, change: 1 | -1): void {
    if (recount(root, change)) return;
    const stack = [root];
    for (let value = stack.pop(); value; value = stack.pop()) {
      const storage = recount(value, change);
      if (storage) {
        this.pendingBytes += change * storage.bytes;
        continue;
      }
      this.pendingNodes += change;
      for (const input of value.inputs) {
        const cell = cellOf(input);
        const wasAlive = cell.alive;
        cell.users += change;
        if (change > 0) this.resume(input);
        if (cell.alive !== wasAlive) stack.push(input);
      }
    }
  }
}

/**
 * Keeps a value that a runtime has taken in usable until `unpin`. Unlike a handle, it does not ask for its elements, so
 * the value can stay inside a fused kernel.
 */
export const pin = (value: Value): void => cellOf(value).ledger.changeUsers(value, 1);

export const unpin = (value: Value): void => cellOf(value).ledger.changeUsers(value, -1);
