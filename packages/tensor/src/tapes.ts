// The tapes of the `grad` calls that are in progress. Every op is noted on all of them, which gives higher derivatives.

import { identity, Tape, type Value } from '@sinter/core';
import { pin, type Runtime, unpin } from '@sinter/runtime';
import { innerScope } from './scope.js';
import { handleOf, Tensor } from './tensor.js';

/** A value, and the device that it is on. */
export interface Placed {
  readonly runtime: Runtime;
  readonly value: Value;
}

/** One for each of several tensors. Nothing stands for zeros. */
export type Cotangents = readonly (Tensor | undefined)[];

/** What a `GradientRule` is told of the work that it goes back through. */
export interface Forward {
  /** For each input, whether its gradient is of any use. */
  readonly wanted: readonly boolean[];
  /** These two are empty unless the rule `readsValues`. */
  readonly inputs: readonly Tensor[];
  readonly outputs: readonly Tensor[];
}

/** The gradient of work that is not to be differentiated op by op. */
export interface GradientRule {
  readonly readsValues: boolean;
  /** From the outputs' gradients to the inputs'. It runs in a scope, and may read and copy. */
  backward(dys: Cotangents, forward: Forward): Cotangents;
}

/** Work with a rule of its own. `outputs` have the elements of `results`, and are what later ops read. */
export interface RuledStep {
  readonly inputs: readonly Placed[];
  readonly results: readonly Placed[];
  readonly outputs: readonly Placed[];
  readonly rule: GradientRule;
}

/** Takes note of work in place of the tapes that were opened before it. Each method gives the values to keep. */
export interface Recorder {
  noteOps(runtime: Runtime, roots: readonly Value[]): readonly Value[];
  noteStep(step: RuledStep): readonly Value[];
}

export const isAdmitted = (value: Value): boolean => value.record !== undefined;

export function placed(op: string, tensor: Tensor): Placed {
  const { runtime, value } = handleOf(op, tensor);
  return { runtime, value };
}

const valuesOf = (list: readonly Placed[]): Value[] => list.map(({ value }) => value);

export const tensorAt = ({ runtime, value }: Placed): Tensor => tensorsOf(runtime, [value])[0];

class TapeRecorder implements Recorder {
  /** The devices of its ruled steps. */
  private readonly runtimes = new Set<Runtime>();
  private readonly held = new Set<Value>();

  constructor(private readonly tape: Tape) {}

  noteOps(_: Runtime, roots: readonly Value[]): readonly Value[] {
    return this.tape.note(roots, isAdmitted);
  }

  noteStep({ inputs, outputs, rule }: RuledStep): readonly Value[] {
    const wanted = inputs.map(({ value }) => this.tape.follows(value));
    if (!wanted.includes(true)) return [];
    for (const { runtime } of [...inputs, ...outputs]) this.runtimes.add(runtime);
    const read = (list: readonly Placed[]): Tensor[] => (rule.readsValues ? list.map(tensorAt) : []);
    const back = (
      dys: readonly (Value | undefined)[],
      outstanding: ReadonlyMap<Value, Value>,
    ): (Value | undefined)[] => {
      this.hold(outstanding);
      return innerScope(() => {
        const given = dys.map((value, i) => value && tensorAt({ runtime: outputs[i].runtime, value }));
        return rule.backward(given, { wanted, inputs: read(inputs), outputs: read(outputs) });
      }).map((gradient) => gradient && handleOf('grad', gradient).value);
    };
    this.tape.noteForeign({ inputs: valuesOf(inputs), outputs: valuesOf(outputs), back });
    return rule.readsValues ? valuesOf([...inputs, ...outputs]) : [];
  }

  /** A rule may run programs, which let go of whatever nothing holds. */
  private hold(outstanding: ReadonlyMap<Value, Value>): void {
    for (const runtime of this.runtimes) {
      const fresh: Value[] = [];
      for (const [value, gradient] of outstanding) {
        if (runtime.owns(value) && !this.held.has(gradient)) fresh.push(gradient);
      }
      for (const gradient of fresh) this.held.add(gradient);
      tensorsOf(runtime, fresh);
    }
  }
}

interface Opened {
  readonly recorder: Recorder;
  readonly pinned: Value[];
}

const open: Opened[] = [];

/** True inside the function of a `grad`, where all work must go through ops. */
export const isTaping = (): boolean => open.length > 0;

/** All that are open, but for the tapes that a later recorder stands in for. */
function listening(): Opened[] {
  const last = open.findLastIndex(({ recorder }) => !(recorder instanceof TapeRecorder));
  return last < 0 ? open : open.filter(({ recorder }, i) => i >= last || !(recorder instanceof TapeRecorder));
}

function keep({ pinned }: Opened, values: readonly Value[]): void {
  for (const value of values) {
    pin(value);
    pinned.push(value);
  }
}

/** Tensors for newly recorded values. */
export function tensorsOf(runtime: Runtime, values: readonly Value[]): Tensor[] {
  const listeners = listening();
  const used = listeners.map(({ recorder }) => recorder.noteOps(runtime, values));
  let held = 0;
  try {
    for (; held < values.length; held++) runtime.hold(values[held]);
  } catch (error) {
    for (const value of values.slice(0, held)) runtime.release(value);
    throw error;
  }
  for (let i = 0; i < used.length; i++) keep(listeners[i], used[i]);
  // Making a tensor may free others that are unreachable, so it comes last.
  return values.map((value) => new Tensor(runtime, value));
}

/** Has `forward` noted by a tape or a recorder, and keeps what that asks for until `backward` has returned. */
export function withTape<Given, Result>(
  tape: Tape | Recorder,
  forward: () => Given,
  backward: (result: Given) => Result,
): Result {
  const opened: Opened = { recorder: tape instanceof Tape ? new TapeRecorder(tape) : tape, pinned: [] };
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

/** New tensors with the elements of `results`, whose gradients reach `inputs` by `rule`, and nothing else. */
export function withGradient(inputs: readonly Placed[], results: readonly Placed[], rule: GradientRule): Tensor[] {
  // No tape notes these as ops.
  const tensors = results.map(({ runtime, value }) => new Tensor(runtime, runtime.hold(identity(value))));
  const step = { inputs, results, outputs: tensors.map((tensor) => placed('grad', tensor)), rule };
  for (const opened of listening()) keep(opened, opened.recorder.noteStep(step));
  return tensors;
}

/**
 * `output` with a gradient, where it was made from `inputs` by other means than ops, such as a copy to another device.
 * It takes `output` over. `backward` gives one tensor for each input.
 */
export function attachGradient(
  output: Tensor,
  inputs: readonly Tensor[],
  backward: (dy: Tensor) => readonly Tensor[],
): Tensor {
  if (!isTaping()) return output;
  const rule: GradientRule = { readsValues: false, backward: ([dy]) => backward(dy as Tensor) };
  const [ruled] = withGradient(
    inputs.map((input) => placed('grad', input)),
    [placed('grad', output)],
    rule,
  );
  output.dispose();
  return ruled;
}
