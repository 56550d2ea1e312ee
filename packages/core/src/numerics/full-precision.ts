import { inOrder } from '../graph.js';
import type { Op } from '../op.js';
import { Value } from '../value.js';

/** Equal calls share one op, which the program cache compares by identity. */
const exactCalls = new WeakMap<Op, Op>();

function exactOp(op: Op): Op {
  if (op.kind !== 'call') return 'math' in op ? { ...op, math: 'exact' } : op;
  if (!exactCalls.has(op)) {
    const nodes = op.body.nodes.map((node) => ({ ...node, op: exactOp(node.op) }));
    exactCalls.set(op, { ...op, body: { ...op.body, nodes } });
  }
  return exactCalls.get(op) as Op;
}

/** `results`, with every contraction between `operands` and them computed in full, whatever the precision. */
export function inFullPrecision(operands: readonly Value[], results: readonly Value[]): Value[] {
  const copies = new Map(operands.map((operand) => [operand, operand]));
  const copyOf = (value: Value): Value => copies.get(value) ?? value;
  for (const value of inOrder(results, (each) => copies.has(each))) {
    if (copies.has(value)) continue;
    const [op, inputs] = [exactOp(value.op), value.inputs.map(copyOf)];
    const isSame = op === value.op && inputs.every((input, i) => input === value.inputs[i]);
    if (!isSame) copies.set(value, new Value(op, inputs, value.dims, value.dtype));
  }
  return results.map(copyOf);
}
