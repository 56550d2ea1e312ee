import { traverse } from '../graph.js';
import { isPointwise } from '../primitives/attention.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { type Group, isClosed } from './fuse.js';
import { MAX_KERNEL_COST } from './kernel-cost.js';
import { joinToProducers } from './merge-groups.js';

/** A smaller tensor is read again from the cache at little cost. */
const MIN_ELEMENTS = 1 << 21;
/** A thread stores up to this many neighbouring columns at once. */
const LANES = 8;

function sumsResultOf(earlier: Group, later: Group): boolean {
  const [{ reduction }, [{ numel }]] = [later, earlier.stored];
  if (!reduction || earlier.reduction || isClosed(earlier) || isClosed(later)) return false;
  if (later.stored.some((value) => value.numel !== reduction.numel)) return false;
  if (!dim.isMultiple(reduction.dims[reduction.rank - 1], LANES)) return false;
  if (typeof numel !== 'number' || numel < MIN_ELEMENTS || reduction.inputs[0].numel !== numel) return false;
  if (earlier.cost + later.cost > MAX_KERNEL_COST) return false;
  // Gathering from windows needs more threads in flight than a reduction has.
  if (traverse(earlier.stored, (value) => earlier.reads.has(value)).some(({ op }) => op.kind === 'fold')) return false;
  const isRead = (value: Value): boolean => later.reads.has(value);
  const moved = traverse(later.stored, isRead).flatMap((value) =>
    isRead(value) || value.op.kind === 'reduce' || isPointwise(value) ? [] : value.inputs,
  );
  return !traverse(moved, isRead).some((value) => earlier.stored.includes(value));
}

/**
 * Joins a reduction down columns with the elementwise group that gives its input, as a bias's gradient with an
 * activation's. The step stores each element as it sums it, so its stored values are of two sizes.
 */
export const joinColumns = (groups: readonly Group[]): Group[] => joinToProducers(groups, sumsResultOf);
