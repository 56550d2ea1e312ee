import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { type Group, isClosed } from './fuse.js';
import { MAX_KERNEL_COST } from './kernel-cost.js';
import { absorb } from './merge-groups.js';
import { type Rows, readAcrossRows, rowsReducedBy, sameRows, spansRows } from './rows.js';

/** One block of threads takes a row, so a few long rows would leave most of a GPU idle for long. */
const LONG_ROW = 1 << 14;
const FEW_ROWS = 256;

function suits(group: Group, rows: Rows): boolean {
  const { stored, reduction } = group;
  if (isClosed(group)) return false;
  return reduction ? sameRows(rows, rowsReducedBy(reduction)) : spansRows(stored[0], rows);
}

function shareRows(earlier: Group, later: Group): boolean {
  const reduction = earlier.reduction ?? later.reduction;
  const rows = reduction && rowsReducedBy(reduction);
  if (!rows || (dim.hint(rows.length) > LONG_ROW && dim.hint(rows.count) <= FEW_ROWS)) return false;
  if (!suits(earlier, rows) || !suits(later, rows) || earlier.cost + later.cost > MAX_KERNEL_COST) return false;
  const across = readAcrossRows(later.stored, rows, (value) => later.reads.has(value));
  return !across.some((value) => earlier.stored.includes(value));
}

/**
 * Joins reductions over the same trailing axes with the groups that feed them and that read them, row by row. A softmax
 * or a layer norm becomes one pass over memory. The stored values of a joined group may be of two sizes.
 */
export function joinRows(groups: readonly Group[]): Group[] {
  const positions = new Map<Group, number>();
  const producers = new Map<Value, Group>();
  const consumed = new Set<Group>();
  const at = (group: Group): number => positions.get(group) as number;
  const needsOf = ({ reads }: Group): Group[] => [
    ...new Set([...reads.keys()].flatMap((value) => producers.get(value) ?? [])),
  ];

  for (const [position, group] of groups.entries()) {
    let home = group;
    positions.set(home, position);
    for (const need of needsOf(group).sort((a, b) => at(b) - at(a))) {
      if (!shareRows(need, home)) continue;
      const canMoveUp = needsOf(home).every((other) => at(other) <= at(need));
      if (!canMoveUp && consumed.has(need)) continue;
      if (!canMoveUp) positions.set(need, at(home));
      if (consumed.has(home)) consumed.add(need);
      positions.delete(home);
      absorb(need, home);
      home = need;
    }
    for (const value of home.stored) producers.set(value, home);
    for (const need of needsOf(home)) consumed.add(need);
  }
  return [...positions].sort((a, b) => a[1] - b[1]).map(([group]) => group);
}
