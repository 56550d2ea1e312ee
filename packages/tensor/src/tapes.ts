// The tapes of the `grad` calls that are in progress. Every op is noted on all of them, which gives higher derivatives.

import type { Tape, Value } from '@sinter/core';
import { pin, type Runtime, unpin } from '@sinter/runtime';
import { handleOf, Tensor } from './tensor.js';

interface OpenTape {
  readonly tape: Tape;
  readonly pinned: Value[];
  /** The devices between which its values have moved. */
  readonly runtimes: Set<Runtime>;
}

const open: OpenTape[] = [];

/** True inside the function of a `grad`, where all work must go through ops. */
export const isTaping = (): boolean => open.length > 0;

const isAdmitted = (value: Value): boolean => value.record !== undefined;

function keep({ pinned }: OpenTape, values: readonly Value[]): void {
  for (const value of values) {
    pin(value);
    pinned.push(value);
  }
}

/** Tensors for newly recorded values. */
export function tensorsOf(runtime: Runtime, values: readonly Value[]): Tensor[] {
  const used = open.map(({ tape }) => tape.note(values, isAdmitted));
  let held = 0;
  try {
    for (; held < values.length; held++) runtime.hold(values[held]);
  } catch (error) {
    for (const value of values.slice(0, held)) runtime.release(value);
    throw error;
  }
  for (let i = 0; i < used.length; i++) keep(open[i], used[i]);
  // Making a tensor may free others that are unreachable, so it comes last.
  return values.map((value) => new Tensor(runtime, value));
}

/** Notes the ops of `forward` on `tape`, and keeps what their gradients need until `backward` has returned. */
export function withTape<Forward, Result>(
  tape: Tape,
  forward: () => Forward,
  backward: (result: Forward) => Result,
): Result {
  const opened: OpenTape = { tape, pinned: [], runtimes: new Set() };
  const depth = open.push(opened) - 1;
  try {
    const result = forward();
    open.length = depth;
    return backward(result);
  } finally {
    open.length = depth;
    for (const value of opened.pinned) unpin(value);
  }
}

/**
 * Gives a gradient to `output`, a new value that was made from `inputs` by other means than ops, such as a copy to
 * another device. `backward` gives one tensor for each input, and may read and copy. Outside `grad` this does nothing.
 */
export function attachGradient(
  output: Tensor,
  inputs: readonly Tensor[],
  backward: (dy: Tensor) => readonly Tensor[],
): void {
  if (!isTaping()) return;
  const { runtime, value: y } = handleOf('grad', output);
  const handles = inputs.map((input) => handleOf('grad', input));
  const sources = handles.map(({ value }) => value);
  for (const { tape, runtimes } of open) {
    if (!sources.some((source) => tape.follows(source))) continue;
    for (const handle of [output.handle, ...handles]) runtimes.add(handle.runtime);
    const back = (dy: Value, outstanding: ReadonlyMap<Value, Value>): Value[] => {
      // `backward` may run programs, which let go of whatever nothing holds.
      for (const owner of runtimes) {
        const owned = [...outstanding].filter(([value]) => owner.owns(value));
        tensorsOf(
          owner,
          owned.map(([, gradient]) => gradient),
        );
      }
      return backward(tensorsOf(runtime, [dy])[0]).map((gradient) => handleOf('grad', gradient).value);
    };
    tape.noteForeign({ inputs: sources, y, back });
  }
}
