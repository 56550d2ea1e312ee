import { lastBeside, precedes, type Slot } from '../passes/overlap.js';
import { planMemory } from '../passes/plan-memory.js';
import { byteLengthOf, type Value } from '../value.js';
import { bucketOf, type ProgramBuffer } from './format.js';
import { canOverwrite, readersIn, type Task } from './tasks.js';

/** The intermediates of tasks that run in the order of `slots`. */
export interface Arena {
  readonly slots: readonly Slot[];
  readonly buffers: readonly ProgramBuffer[];
  /** Each value's position in `buffers`. */
  readonly homes: ReadonlyMap<Value, number>;
  readonly bytes: number;
}

/** A smaller value is not worth overwriting, because it takes little of the arena and of the GPU's cache. */
const LEAST_OVERWRITTEN = 1 << 12;

/** Leaves room in a convolution's operands for the rest of its batch's bucket. */
function capacitiesOf(tasks: readonly Task[]): Map<Value, number> {
  const capacities = new Map<Value, number>();
  for (const { inputs, outputs } of tasks) {
    const [y] = outputs;
    if (y.op.kind !== 'conv') continue;
    for (const value of [inputs[0], y, ...(y.op.epilogue.residual ? inputs.slice(-1) : [])]) {
      const bytes = (byteLengthOf(value) / y.shape[0]) * bucketOf(y.shape[0]);
      capacities.set(value, Math.max(bytes, capacities.get(value) ?? 0));
    }
  }
  return capacities;
}

/** Places every value that is not `outside`. A result takes the place of an operand that is read for the last time. */
export function planArena(all: readonly Task[], slots: readonly Slot[], outside: ReadonlyMap<Value, unknown>): Arena {
  const tasks = slots.map(({ job }) => all[job]);
  const [capacities, readers] = [capacitiesOf(tasks), readersIn(tasks)];
  const blocks: { used: number; bytes: number; first: number; last: number }[] = [];
  const homes = new Map<Value, number>();

  for (const [step, task] of tasks.entries()) {
    const isSpent = (input: Value): boolean =>
      homes.has(input) &&
      input.size >= LEAST_OVERWRITTEN &&
      (readers.get(input) as number[]).every((reader) => reader === step || precedes(slots[reader], slots[step]));
    const spent = new Set(task.inStep.filter(isSpent));
    for (const output of task.outputs) {
      if (outside.has(output)) continue;
      const donor = [...spent].find((input) => canOverwrite(task, input, output));
      if (donor) spent.delete(donor);
      const used = byteLengthOf(output);
      const home = donor
        ? (homes.get(donor) as number)
        : blocks.push({ used, bytes: used, first: step, last: step }) - 1;
      blocks[home].bytes = Math.max(blocks[home].bytes, capacities.get(output) ?? 0);
      homes.set(output, home);
    }
    const last = lastBeside(slots, step);
    for (const value of [...task.inputs, ...task.outputs]) {
      const home = homes.get(value);
      if (home !== undefined) blocks[home].last = Math.max(blocks[home].last, last);
    }
  }
  const { offsets, arenaBytes } = planMemory(blocks);
  const buffers = blocks.map(
    ({ used, bytes }, i): ProgramBuffer => ({
      bytes: used,
      capacity: bytes,
      place: { kind: 'arena', offset: offsets[i] },
    }),
  );
  return { slots, buffers, homes, bytes: arenaBytes };
}
