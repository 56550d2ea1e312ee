import { type DType, isHalf } from '../dtype.js';
import { type Graph, inOrder } from '../graph.js';
import { nameOf } from '../op.js';
import type { Value } from '../value.js';
import { halfTypeOf } from './precision.js';

const SELECTING = new Set([
  ...['reshape', 'broadcast', 'transpose', 'slice', 'pad', 'concat', 'unfold', 'gather', 'check'],
  ...['maximum', 'minimum', 'max', 'min', 'where', 'neg', 'abs'],
]);

/** Whether an op only picks among its operands' elements, so that rounding before it and after it come to the same. */
export const commutesWithRounding = ({ op }: Value): boolean => SELECTING.has(nameOf(op));

/** The 16-bit type that `reader` rounds an operand to, given the type that its own result is rounded to. */
function typeReadBy(reader: Value, own: DType | undefined): DType | undefined {
  if (reader.op.kind === 'cast') return isHalf(reader.dtype) ? reader.dtype : undefined;
  return halfTypeOf(reader) ?? (commutesWithRounding(reader) ? own : undefined);
}

/**
 * The values that every reader rounds to one 16-bit type, with that type. A pass may write such a value in that type,
 * since nothing sees what is lost. `rounds` gives the type where a reader is yet to be made to round its operand.
 */
export function narrowedValuesOf(
  graph: Graph,
  rounds?: (reader: Value, operand: Value, own: DType | undefined) => DType | undefined,
): ReadonlyMap<Value, DType | undefined> {
  const types = new Map<Value, DType | undefined>(graph.outputs.map((output) => [output, undefined]));
  for (const reader of inOrder(graph.outputs).reverse()) {
    const own = types.get(reader);
    for (const operand of reader.inputs) {
      const type = rounds?.(reader, operand, own) ?? typeReadBy(reader, own);
      types.set(operand, !types.has(operand) || types.get(operand) === type ? type : undefined);
    }
  }
  return types;
}
