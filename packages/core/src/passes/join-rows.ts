import * as dim from '../symbolic/dim.js';
import { type Group, isClosed } from './fuse.js';
import { MAX_KERNEL_COST } from './kernel-cost.js';
import { joinToProducers } from './merge-groups.js';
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
export const joinRows = (groups: readonly Group[]): Group[] => joinToProducers(groups, shareRows);
