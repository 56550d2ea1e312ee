import type { Op, OpOf } from '../op.js';
import type { Value } from '../value.js';

/** A primitive as it was recorded. The runtime may since have swapped the op and the inputs of `y` itself. */
export interface Recorded<Kind extends Op['kind'] = Op['kind']> {
  readonly op: OpOf<Kind>;
  readonly inputs: readonly Value[];
  readonly y: Value;
}

/** From the gradient of a primitive's result to that of its float input `index`. Nothing stands for zeros. */
export type Rule<Kind extends Op['kind']> = (dy: Value, recorded: Recorded<Kind>, index: number) => Value | undefined;

export type Rules<Kinds extends Op['kind']> = { readonly [Kind in Kinds]: Rule<Kind> };

/** One gradient for each of several values. Nothing stands for zeros. */
export type Gradients = readonly (Value | undefined)[];
