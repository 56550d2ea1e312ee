import { isFloat } from '../dtype.js';
import type { OpOf } from '../op.js';
import { applyCall, callOf } from '../primitives/calls.js';
import type { Value } from '../value.js';
import type { Gradients } from './rule.js';

/** From the gradients of a composite's results to those of its inputs. It uses no value but its arguments. */
export type Backward = (dys: Gradients, inputs: readonly Value[], outputs: readonly Value[]) => Gradients;

export const HAND_WRITTEN = new WeakMap<OpOf<'call'>, Backward>();

/** As `call`, with a gradient of its own in place of that of its body. `key` names all that either depends on. */
export function withGradient(
  key: string | object,
  inputs: readonly Value[],
  forward: (inputs: readonly Value[]) => readonly Value[],
  backward: Backward,
): readonly Value[] {
  // Integers have no gradient, and outside a call the host can compute them.
  if (!isFloat(inputs[0].dtype) || inputs[0].isEmpty) return forward(inputs);
  // Sizes become symbolic only once gradients have been taken.
  if (inputs.some(({ symbolic }) => symbolic)) return forward(inputs);
  const op = callOf(key, inputs, forward);
  if (!HAND_WRITTEN.has(op)) HAND_WRITTEN.set(op, backward);
  return applyCall(op, inputs);
}

/** `withGradient` for one input and one result. */
export const unaryWithGradient = (
  key: string | object,
  input: Value,
  forward: (x: Value) => Value,
  backward: (dy: Value, x: Value, y: Value) => Value,
): Value =>
  withGradient(
    key,
    [input],
    ([x]) => [forward(x)],
    ([dy], [x], [y]) => [backward(dy as Value, x, y)],
  )[0];

/** Spreads `values` over the places that are true. */
export function inPlaces(places: readonly boolean[], values: readonly Value[]): (Value | undefined)[] {
  let next = 0;
  return places.map((taken) => (taken ? values[next++] : undefined));
}

/** `withGradient` for inputs of which some, but not the first, may be absent. */
export function withOptionalInputs(
  key: object,
  inputs: Gradients,
  forward: (inputs: Gradients) => readonly Value[],
  backward: (dys: Gradients, inputs: Gradients, outputs: readonly Value[]) => Gradients,
): readonly Value[] {
  const places = inputs.map((input) => input !== undefined);
  return withGradient(
    [key, places],
    inputs.filter((input) => input !== undefined),
    (given) => forward(inPlaces(places, given)),
    (dys, given, outputs) => backward(dys, inPlaces(places, given), outputs).filter((_, i) => places[i]),
  );
}
