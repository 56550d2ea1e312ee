// A contraction's step may also compute its first operand, and elementwise work on its result.

import { behindReshapes, type FlatGraph, type FlatNode, type Graph, rewrite, traverse } from '../graph.js';
import { isContraction } from '../op.js';
import { decomposeContraction } from '../primitives/decompose.js';
import { parameter, Value } from '../value.js';

/** The node that decides how a step is run: its contraction, or else its first output. */
export const leadingNodeOf = ({ nodes, outputs }: FlatGraph): FlatNode =>
  nodes.find(({ op }) => isContraction(op)) ?? nodes[outputs[0]];

export const contractionIn = ({ outputs }: Graph): Value | undefined =>
  traverse(outputs).find(({ op }) => isContraction(op));

/** A step in simple primitives. */
export const withoutContraction = (body: Graph): Graph =>
  rewrite(body, (value) => (isContraction(value.op) ? decomposeContraction(value) : value));

/**
 * The work from the values that are `stored` to `result`, as a step's body, and the value behind each of its parameters.
 * The contraction's stored operands come first, in their own order and shapes.
 */
export function extractContraction(
  contraction: Value,
  result: Value,
  isStored: (value: Value) => boolean,
): { body: Graph; inputs: Value[] } {
  const [inputs, parameters]: Value[][] = [[], []];
  const take = (source: Value, type: Value): Value => {
    inputs.push(source);
    return parameters[parameters.push(parameter(type)) - 1];
  };
  const direct = contraction.inputs.map((x) => (isStored(behindReshapes(x)) ? take(behindReshapes(x), x) : undefined));
  const copies = new Map<Value, Value>();
  function copyOf(value: Value): Value {
    const operandAt = (input: Value, i: number): Value => (value === contraction && direct[i]) || copyOf(input);
    const copy =
      copies.get(value) ??
      (isStored(value)
        ? take(value, value)
        : new Value(value.op, value.inputs.map(operandAt), value.dims, value.dtype));
    copies.set(value, copy);
    return copy;
  }
  const outputs = [copyOf(result)];
  return { body: { parameters, outputs }, inputs };
}
