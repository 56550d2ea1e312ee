import { bytesPer } from '../dtype.js';
import { countUses } from '../graph.js';
import { isPointwise } from '../primitives/attention.js';
import { isByteContraction } from '../primitives/contractions.js';
import type { Value } from '../value.js';

/**
 * The values of 16 bits or fewer that first follow in place from the sums of a contraction of bytes. Storing these keeps
 * the 32-bit sums out of memory. `order` is all that `outputs` need, with inputs before their users.
 */
export function narrowResultsIn(order: readonly Value[], outputs: readonly Value[]): Set<Value> {
  const [wide, narrow] = [new Set(order.filter(isByteContraction)), new Set<Value>()];
  if (wide.size === 0) return narrow;
  const uses = countUses({ parameters: [], outputs });
  for (const value of order.filter(isPointwise)) {
    const inputs = value.inputs.filter(({ numel }) => numel === value.numel);
    const isNarrow = bytesPer(value.dtype) <= 2 && value.dtype !== 'bool';
    if (inputs.some((input) => wide.has(input))) (isNarrow ? narrow : wide).add(value);
    // As when uint8 becomes int8 for a library.
    else if (isNarrow && inputs.length === 1 && uses.get(inputs[0]) === 1 && narrow.delete(inputs[0]))
      narrow.add(value);
  }
  return narrow;
}
