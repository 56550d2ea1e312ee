import { lastBeside, precedes, type Slot } from '../passes/overlap.js';
import { planMemory } from '../passes/plan-memory.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import { byteCountOf, byteLengthOf, type Value } from '../value.js';
import { bucketOf, type ProgramBuffer } from './format.js';
import { canOverwrite, readersIn, type StepDraft } from './step-drafts.js';

/** The intermediates of drafts that run in the order of `slots`. */
export interface Arena {
  readonly slots: readonly Slot[];
  readonly buffers: readonly ProgramBuffer[];
  /** Each value's position in `buffers`. */
  readonly homes: ReadonlyMap<Value, number>;
  readonly bytes: number;
}

/** A smaller value is not worth overwriting, because it takes little of the arena and of the GPU's cache. */
const MIN_OVERWRITTEN = 1 << 12;

/** Leaves room in a convolution's operands for the rest of its batch's bucket. */
function capacitiesOf(drafts: readonly StepDraft[]): Map<Value, number> {
  const capacities = new Map<Value, number>();
  for (const { inputs, outputs } of drafts) {
    const [y] = outputs;
    if (y.op.kind !== 'conv') continue;
    for (const value of [inputs[0], y, ...(y.op.epilogue.residual ? inputs.slice(-1) : [])]) {
      const bytes = (byteLengthOf(value) / y.shape[0]) * bucketOf(y.shape[0]);
      capacities.set(value, Math.max(bytes, capacities.get(value) ?? 0));
    }
  }
  return capacities;
}

/** Memory that holds one or more values in turn, from step `first` to step `last`. */
export interface Block {
  readonly bytes: Dim;
  readonly first: number;
  last: number;
}

/** Gives a block to every value that is not `outside`. A result takes that of an operand that is read for the last time. */
export function blocksOf(
  all: readonly StepDraft[],
  slots: readonly Slot[],
  outside: ReadonlyMap<Value, unknown>,
): { blocks: Block[]; homes: Map<Value, number> } {
  const drafts = slots.map(({ job }) => all[job]);
  const readers = readersIn(drafts);
  const blocks: Block[] = [];
  const homes = new Map<Value, number>();
  for (const [step, draft] of drafts.entries()) {
    const canDonate = (input: Value): boolean =>
      homes.has(input) &&
      dim.hint(input.numel) >= MIN_OVERWRITTEN &&
      (readers.get(input) as number[]).every((reader) => reader === step || precedes(slots[reader], slots[step]));
    const donors = new Set(draft.inStep.filter(canDonate));
    for (const output of draft.outputs) {
      if (outside.has(output)) continue;
      const donor = [...donors].find((input) => canOverwrite(draft, input, output));
      if (donor) donors.delete(donor);
      const fresh = (): number => blocks.push({ bytes: byteCountOf(output), first: step, last: step }) - 1;
      homes.set(output, donor ? (homes.get(donor) as number) : fresh());
    }
    const last = lastBeside(slots, step);
    for (const value of [...draft.inputs, ...draft.outputs]) {
      const home = homes.get(value);
      if (home !== undefined) blocks[home].last = Math.max(blocks[home].last, last);
    }
  }
  return { blocks, homes };
}

/** Places the blocks of an exact program. */
export function planArena(
  all: readonly StepDraft[],
  slots: readonly Slot[],
  outside: ReadonlyMap<Value, unknown>,
): Arena {
  const { blocks, homes } = blocksOf(all, slots, outside);
  const roomy = blocks.map((block) => ({ ...block, bytes: block.bytes as number }));
  for (const [value, capacity] of capacitiesOf(all)) {
    const home = homes.get(value);
    if (home !== undefined) roomy[home].bytes = Math.max(roomy[home].bytes, capacity);
  }
  const { offsets, arenaBytes } = planMemory(roomy);
  const buffers = blocks.map(
    ({ bytes }, i): ProgramBuffer => ({
      bytes: bytes as number,
      capacity: roomy[i].bytes,
      place: { kind: 'arena', offset: offsets[i] },
    }),
  );
  return { slots, buffers, homes, bytes: arenaBytes };
}
