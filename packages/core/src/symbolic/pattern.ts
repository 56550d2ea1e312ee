import { Binding } from './binding.js';
import * as dim from './dim.js';
import { type Dim, ShapeEnv, type SymInt } from './shape-env.js';

/** The numbers of one call of a graph, which are all that its exact program depends on. */
export type Numbers = ArrayLike<number>;

/** What a general program expects of a call's numbers. It is written slot by slot, in their order. */
export class Pattern {
  readonly env = new ShapeEnv();
  /** A slot that is empty takes any number. */
  private readonly slots: (Dim | undefined)[] = [];
  /** The slot that gives each variable its value. */
  private readonly sources: number[] = [];

  /** The last of `samples` is the call that the program is made for. They have one length. */
  constructor(private readonly samples: readonly Numbers[]) {}

  /** The number in the slot that is `ahead` of the next, in the latest call. */
  example(ahead = 0): number {
    return this.samples[this.samples.length - 1][this.slots.length + ahead];
  }

  /** The numbers that the samples have in that slot, as text, unless they all have the same. */
  variation(ahead = 0): string | undefined {
    const [slot, example] = [this.slots.length + ahead, this.example(ahead)];
    if (this.samples.every((sample) => Object.is(sample[slot], example))) return undefined;
    return this.samples.map((sample) => sample[slot]).join();
  }

  /** A new variable that takes its value from that slot. */
  variable(name: string, low: number, ahead = 0): SymInt {
    this.sources.push(this.slots.length + ahead);
    return this.env.variable(name, this.example(ahead), low);
  }

  /** Fills the next slot. */
  expect<Expected extends Dim | undefined>(expected: Expected): Expected {
    this.slots.push(expected);
    return expected;
  }

  /** Whether the guards leave a slot more than one value. */
  get isGeneral(): boolean {
    return this.sources.some((slot) => dim.isSymbolic(dim.simplified(this.slots[slot] as Dim)));
  }

  /** The sizes of a call that the program can serve, or else why it cannot. */
  match(numbers: Numbers): Binding | string {
    const { slots } = this;
    if (numbers.length !== slots.length) return 'a rank or the length of a list has changed';
    const changed = (slot: number): string => `a size that was ${slots[slot]} has become ${numbers[slot]}`;
    for (let slot = 0; slot < slots.length; slot++)
      if (typeof slots[slot] === 'number' && !Object.is(slots[slot], numbers[slot])) return changed(slot);
    const binding = new Binding(
      this.env,
      this.sources.map((slot) => numbers[slot]),
    );
    const broken = binding.brokenGuard();
    if (broken)
      return `${broken.origin} needs ${broken.dim} ${{ zero: '=', nonZero: '≠', nonNegative: '≥' }[broken.is]} 0`;
    for (let slot = 0; slot < slots.length; slot++) {
      const expected = slots[slot];
      if (typeof expected === 'object' && !Object.is(binding.of(expected), numbers[slot])) return changed(slot);
    }
    return binding;
  }
}
