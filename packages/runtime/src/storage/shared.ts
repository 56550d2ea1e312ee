import { invalid, SinterError, type Value } from '@sinter/core';
import type { Runtime } from '../runtime.js';

/** A frontend's own hold on a value. */
export interface Holder {
  readonly runtime: Runtime;
  readonly value: Value;
  readonly released: boolean;
}

/**
 * A tensor's elements on their way from one of Sinter's packages to another. It owns nothing: it is good for as long
 * as the tensor that it came from, and each tensor made from it has a lifetime of its own.
 */
export class Shared {
  /**
   * `owner` is kept from the garbage collector, which would release `holder`. A frontend whose tensors have no hold of their
   * own gives a function that takes a new one.
   */
  constructor(
    private readonly holder: Holder | (() => { runtime: Runtime; value: Value }),
    readonly owner: object,
  ) {}

  /** The runtime, and a new hold on the value, for the frontend that receives `given`. */
  static take(op: string, given: unknown): { runtime: Runtime; value: Value } {
    if (!(given instanceof Shared)) invalid(op, 'it takes what `share` gives');
    if (typeof given.holder === 'function') return given.holder();
    const { runtime, value, released } = given.holder;
    if (released) throw new SinterError('DISPOSED', `${op}: the tensor was disposed after it was shared`);
    return { runtime, value: runtime.hold(value) };
  }
}
