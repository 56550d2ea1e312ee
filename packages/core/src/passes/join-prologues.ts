import { behindReshapes, traverse } from '../graph.js';
import type { Value } from '../value.js';
import { type Group, isClosed } from './fuse.js';
import { rowsReducedBy, sameRows } from './rows.js';

/** Every block of a matvec computes its vector again, and keeps it in shared memory. */
const MAX_PROLOGUE_COST = 120;
const MAX_PROLOGUE_LENGTH = 8192;

/** Whether a matvec's group needs nothing of `prologue` but its vectors, and can compute those row by row. */
function canTake({ stored, reads, matvec }: Group, prologue: Group): boolean {
  if (!matvec || !prologue.stored.includes(behindReshapes(matvec.inputs[0]))) return false;
  const [count, length] = matvec.inputs[0].dims;
  if ((length as number) > MAX_PROLOGUE_LENGTH) return false;
  if (prologue.reduction && !sameRows({ count, length }, rowsReducedBy(prologue.reduction))) return false;
  const after = traverse(stored, (value) => value.op.kind === 'matvec' || reads.has(value));
  const matrices = after.flatMap(({ op, inputs }) => (op.kind === 'matvec' ? inputs[1] : []));
  const others = [...after, ...traverse(matrices, (value) => reads.has(value))];
  return !others.some((value) => prologue.stored.includes(value));
}

/** Moves the work that only matvecs read, such as a norm, into their steps. `outputs` are those of the program. */
export function joinPrologues(groups: readonly Group[], outputs: readonly Value[]): Group[] {
  if (!groups.some(({ matvec }) => matvec)) return [...groups];
  const readers = new Map<Value, Group[]>();
  for (const group of groups) {
    for (const value of group.reads.keys()) readers.get(value)?.push(group) ?? readers.set(value, [group]);
  }
  const given = new Set(outputs);
  return groups.filter((prologue) => {
    const { stored, reads, cost } = prologue;
    if (isClosed(prologue) || cost > MAX_PROLOGUE_COST || stored.some((value) => given.has(value))) return true;
    const takers = new Set(stored.flatMap((value) => readers.get(value) ?? []));
    if (![...takers].every((taker) => canTake(taker, prologue))) return true;
    for (const taker of takers) {
      for (const value of stored) taker.reads.delete(value);
      for (const value of reads.keys()) taker.reads.set(value, false);
    }
    return false;
  });
}
