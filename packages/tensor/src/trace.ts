// The state that a compiled function reaches without its arguments: variables, which become inputs and outputs of its
// program, and modes, which choose among its programs. Tracing changes neither.

import { invalid, SinterError, show, type Value } from '@sinter/core';
import type { FoundInputs, Handle, Runtime } from '@sinter/runtime';
import type { Variable } from './variable.js';

let active: Trace | undefined;

/** The function that `compile` is tracing now, if any. */
export const activeTrace = (): Trace | undefined => active;

/** A choice on the host that changes which ops are recorded, such as whether a module is training. */
export class Mode<Choice> {
  /** `outside` is the choice as it stands outside any trace. */
  constructor(public outside: Choice) {}

  get(): Choice {
    return active ? active.consult(this) : this.outside;
  }

  set(choice: Choice): void {
    if (active) active.choose(this, choice);
    else this.outside = choice;
  }
}

type Choices = readonly (readonly [Mode<unknown>, unknown])[];

/** Moves a handle to a value that is already held. */
export function rebind(handle: Handle, value: Value): void {
  const old = handle.value;
  handle.value = value;
  handle.runtime.release(old);
}

/** What a traced function read and changed, for each later call to read and change again. */
export class FollowedState {
  constructor(
    private readonly read: readonly Variable[],
    private readonly assigned: readonly Variable[],
    private readonly consulted: Choices,
    private readonly chosen: Choices,
  ) {}

  /** Whether the modes are as the trace found them. */
  fits(): boolean {
    return this.consulted.every((entry) => entry[0].outside === entry[1]);
  }

  hasVariablesOf({ read, assigned }: FollowedState): boolean {
    const same = (a: readonly Variable[], b: readonly Variable[]): boolean =>
      a.length === b.length && a.every((variable, i) => variable === b[i]);
    return same(read, this.read) && same(assigned, this.assigned);
  }

  /** The program's inputs: the call's own, then the variables. */
  after(inputs: readonly Value[]): Value[] {
    const all = inputs.slice();
    for (const { own } of this.read) {
      if (own.released) {
        const type = own.value.dtype + show(own.value.shape);
        throw new SinterError('DISPOSED', `compile: the function uses a ${type} variable that was disposed`);
      }
      all.push(own.value);
    }
    return all;
  }

  /** Gives the last of a run's results to the variables. */
  commit(results: readonly Value[]): void {
    let next = results.length - this.assigned.length;
    for (const { own } of this.assigned) rebind(own, results[next++]);
    for (const [mode, choice] of this.chosen) mode.outside = choice;
  }
}

interface Binding {
  readonly placeholder: Value;
  readonly handle: Handle;
}

/** One tracing of a compiled function, with its own view of each variable and mode that it touches. */
export class Trace {
  private found: FoundInputs | undefined;
  private readonly bindings = new Map<Variable, Binding>();
  private readonly consulted = new Map<Mode<unknown>, unknown>();
  private readonly chosen = new Map<Mode<unknown>, unknown>();

  constructor(private readonly runtime: Runtime) {}

  follow<Result>(found: FoundInputs, work: () => Result): Result {
    this.found = found;
    active = this;
    try {
      return work();
    } finally {
      active = undefined;
    }
  }

  handleFor(variable: Variable): Handle {
    const known = this.bindings.get(variable);
    if (known) return known.handle;
    const { runtime, released } = variable.own;
    if (released) return variable.own;
    if (runtime !== this.runtime) invalid('compile', 'its arguments and its variables must all be on one device');
    this.consult(variable.revision);
    // A scalar such as a learning rate changes often, and each change of a weight makes all transforms run again.
    const placeholder = (this.found as FoundInputs).add(variable, variable.shape.length === 0 ? 'input' : 'weight');
    const handle = { runtime, value: runtime.hold(placeholder), released: false };
    this.bindings.set(variable, { placeholder, handle });
    return handle;
  }

  consult<Choice>(mode: Mode<Choice>): Choice {
    if (this.chosen.has(mode)) return this.chosen.get(mode) as Choice;
    this.consulted.set(mode, mode.outside);
    return mode.outside;
  }

  choose<Choice>(mode: Mode<Choice>, choice: Choice): void {
    this.chosen.set(mode, choice);
  }

  /** The program's outputs: the function's results, then the new value of each assigned variable. */
  withUpdates(results: readonly Value[]): Value[] {
    const outputs = [...results];
    for (const [, { placeholder, handle }] of this.assigned())
      this.found?.replace(placeholder, outputs.push(handle.value) - 1);
    return outputs;
  }

  state(): FollowedState {
    const assigned = this.assigned().map(([variable]) => variable);
    return new FollowedState([...this.bindings.keys()], assigned, [...this.consulted], [...this.chosen]);
  }

  end(): void {
    for (const { handle } of this.bindings.values()) {
      handle.released = true;
      this.runtime.release(handle.value);
    }
  }

  private assigned(): [Variable, Binding][] {
    return [...this.bindings].filter(([, { placeholder, handle }]) => handle.value !== placeholder);
  }
}
