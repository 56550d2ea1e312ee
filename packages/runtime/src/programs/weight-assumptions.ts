// Tests what the compiler has assumed about weights, such as that a bias is modest, on the weights themselves.

import { hash } from 'node:crypto';
import {
  type Assumption,
  byteLengthOf,
  type Coroutine,
  complete,
  type Device,
  inflate,
  keyOf,
  Lru,
  type Policy,
  type Refusals,
  schedule,
} from '@sinter/core';
import type { Storage } from '../storage/storage.js';
import { withOutputs } from './prepared-weights.js';

const MAX_VERDICTS = 1 << 14;
/** Once weights have been replaced at this many runs in a row, nothing is assumed, until they last `STEADY_AT` runs. */
const CHANGING_AT = 4;
const STEADY_AT = 64;

/** The verdicts of one device. They are shared by all programs, so a weight that is offloaded stays so. */
export class Verdicts {
  private readonly known = new Lru<string, boolean>(MAX_VERDICTS);
  private readonly hashes = new WeakMap<Assumption, string>();

  constructor(private readonly device: Device) {}

  /** The assumptions that do not hold for a program's `inputs`. A new verdict waits for the device. */
  *failing(assumptions: readonly Assumption[], inputs: readonly Storage[], policy: Policy): Coroutine<Assumption[]> {
    const names = assumptions.map((assumption) => this.nameOf(assumption, inputs));
    const verdicts = names.map((name) => this.known.get(name));
    const open = [...assumptions.keys()].filter((i) => verdicts[i] === undefined);
    if (open.length > 0) {
      const untested = open.map((i) => assumptions[i]);
      const found = yield* this.test(untested, inputs, policy);
      for (const [at, i] of open.entries()) verdicts[i] = this.known.set(names[i], found[at]);
    }
    return assumptions.filter((_, i) => !verdicts[i]);
  }

  private nameOf(assumption: Assumption, inputs: readonly Storage[]): string {
    if (!this.hashes.has(assumption)) this.hashes.set(assumption, hash('sha256', keyOf(assumption.graph)));
    return `${this.hashes.get(assumption)} ${assumption.inputs.map((place) => inputs[place].serial)}`;
  }

  private *test(assumptions: readonly Assumption[], given: readonly Storage[], policy: Policy): Coroutine<boolean[]> {
    const { device } = this;
    const graphs = assumptions.map(({ graph }) => inflate(graph));
    const outputs = graphs.flatMap((graph) => graph.outputs);
    const weights = assumptions.flatMap(({ inputs }) => inputs.map((place) => given[place]));
    const stage = yield* schedule({ parameters: graphs.flatMap((graph) => graph.parameters), outputs }, policy);
    const executable = yield* device.load(stage.program);
    try {
      const operands = stage.inputs.map((index) => weights[index].borrow());
      const flags = new Uint8Array(assumptions.length);
      const buffers = withOutputs(device, outputs.map(byteLengthOf), (into) => executable.run(operands, into));
      try {
        for (const [i, buffer] of buffers.entries()) device.download(buffer, flags.subarray(i, i + 1));
      } finally {
        for (const buffer of buffers) device.free(buffer);
      }
      return Array.from(flags, Boolean);
    } finally {
      executable.dispose();
    }
  }
}

interface Passed {
  readonly places: readonly number[];
  readonly weights: readonly Storage[];
}

const isRetired = (weight: Storage): boolean => weight.role !== 'weight';

/** What the programs of one graph must not assume, as learnt from the weights that they have been given. */
export class WeightAssumptions implements Refusals {
  private readonly refused = new Set<string>();
  /** For each program's assumptions, the weights that last passed them. */
  private readonly passed = new WeakMap<readonly Assumption[], Passed>();
  /** The latest weights, while they keep changing, as in training. A test at each step would stall the device. */
  private changing: readonly Storage[] | undefined;
  private streak = 0;

  constructor(
    private readonly verdicts: Verdicts,
    private readonly policy: Policy,
  ) {}

  has(key: string): boolean {
    return this.changing !== undefined || this.refused.has(key);
  }

  /** Whether a program's assumptions hold for `inputs`. Those that do not are refused from now on. */
  *hold(assumptions: readonly Assumption[], inputs: readonly Storage[]): Coroutine<boolean> {
    const failing = yield* this.verdicts.failing(assumptions, inputs, this.policy);
    for (const { key } of failing) this.refused.add(key);
    if (failing.length > 0) return false;
    const places = assumptions.flatMap((assumption) => assumption.inputs);
    this.passed.set(assumptions, { places, weights: places.map((place) => inputs[place]) });
    return true;
  }

  /** Whether a program may run on `inputs`. If not, the graph's programs are to be compiled again. */
  admit(assumptions: readonly Assumption[], inputs: readonly Storage[]): boolean {
    if (this.changing) return assumptions.length === 0 && !this.hasSettled(this.changing, inputs);
    if (assumptions.length === 0) return true;
    const known = this.passed.get(assumptions);
    const replaced = known?.weights.filter((weight, i) => weight !== inputs[known.places[i]]);
    this.streak = replaced?.some(isRetired) ? this.streak + 1 : 0;
    if (replaced?.length === 0) return true;
    if (this.streak < CHANGING_AT || this.policy.deterministic) return complete(this.hold(assumptions, inputs));
    [this.changing, this.streak] = [[], 0];
    return false;
  }

  private hasSettled(latest: readonly Storage[], inputs: readonly Storage[]): boolean {
    this.streak = latest.some(isRetired) ? 0 : this.streak + 1;
    this.changing = inputs.filter((input) => !isRetired(input));
    if (this.streak === STEADY_AT) [this.changing, this.streak] = [undefined, 0];
    return this.changing === undefined;
  }
}
