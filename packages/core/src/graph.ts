import type { Op, Role } from './op.js';
import { PARAMETERS, type SymbolicType, Value } from './value.js';

/** A pure function from its parameters to its outputs. */
export interface Graph {
  readonly parameters: readonly Value[];
  readonly outputs: readonly Value[];
}

export interface FlatNode extends SymbolicType {
  readonly op: Op;
  readonly inputs: readonly number[];
}

/** A graph as plain data. Every number is a position in `nodes`, which is in topological order. */
export interface FlatGraph {
  readonly nodes: readonly FlatNode[];
  readonly parameters: readonly number[];
  readonly outputs: readonly number[];
}

let visits = 0;

/**
 * Every value that `roots` need, inputs first, in an order that depends only on the graph's structure. It does not
 * look behind a value for which `stop` is true. Until the next traversal, a value's `position` is its place in the
 * list.
 */
export function traverse(roots: readonly Value[], stop?: (value: Value) => boolean): Value[] {
  const visit = ++visits;
  const order: Value[] = [];
  const stack: Value[] = [];
  const enter = (value: Value): void => {
    if (value.visit === visit) return;
    value.visit = visit;
    // While a value is on the stack, `position` counts the inputs already entered.
    value.position = stop?.(value) ? value.inputs.length : 0;
    stack.push(value);
  };
  for (const root of roots) {
    enter(root);
    while (stack.length > 0) {
      const value = stack[stack.length - 1];
      if (value.position < value.inputs.length) {
        enter(value.inputs[value.position++]);
      } else {
        value.position = order.length;
        order.push(value);
        stack.pop();
      }
    }
  }
  return order;
}

/** As `traverse`, in the order in which the values were made. Running work in that order keeps lifetimes short. */
export const inOrder = (roots: readonly Value[], stop?: (value: Value) => boolean): Value[] =>
  traverse(roots, stop).sort((a, b) => a.serial - b.serial);

/** How many times each value is used, as an input or as an output of the graph. */
export function countUses(graph: Graph): Map<Value, number> {
  const uses = new Map<Value, number>();
  const count = (value: Value): unknown => uses.set(value, (uses.get(value) ?? 0) + 1);
  for (const value of traverse(graph.outputs)) value.inputs.forEach(count);
  graph.outputs.forEach(count);
  return uses;
}

/**
 * Rebuilds a graph from its inputs up. `rule` gets a copy of each value, whose inputs are already rewritten, and the
 * original; it returns what takes that value's place. Parameters are kept.
 */
export function rewrite(graph: Graph, rule: (value: Value, original: Value) => Value): Graph {
  const replaced = new Map<Value, Value>();
  const current = (value: Value): Value => replaced.get(value) ?? value;
  for (const value of inOrder(graph.outputs)) {
    if (value.op.kind === 'parameter') continue;
    replaced.set(value, rule(new Value(value.op, value.inputs.map(current), value.dims, value.dtype), value));
  }
  return { parameters: graph.parameters, outputs: graph.outputs.map(current) };
}

/** The part of a graph between `inputs` and `outputs`, as a graph of its own. `placeholder` makes its parameters. */
export function extract(
  inputs: readonly Value[],
  outputs: readonly Value[],
  placeholder: (input: Value, index: number) => Value,
): Graph {
  const parameters = inputs.map(placeholder);
  const copies = new Map(inputs.map((input, index) => [input, parameters[index]]));
  const copyOf = (value: Value): Value => copies.get(value) as Value;
  for (const value of inOrder(outputs, (value) => copies.has(value))) {
    if (!copies.has(value)) copies.set(value, new Value(value.op, value.inputs.map(copyOf), value.dims, value.dtype));
  }
  return { parameters, outputs: outputs.map(copyOf) };
}

const positionOf = (value: Value): number => value.position;

/** `roles` are for the first values, which are then parameters. */
function flatGraphOf(order: readonly Value[], graph: Graph, roles: readonly Role[] = []): FlatGraph {
  const nodes = order.map(({ op, inputs, dims, dtype }, i) => ({
    op: i < roles.length ? PARAMETERS[roles[i]] : op,
    inputs: inputs.map(positionOf),
    dims,
    dtype,
  }));
  return { nodes, parameters: graph.parameters.map(positionOf), outputs: graph.outputs.map(positionOf) };
}

export const flatten = (graph: Graph): FlatGraph =>
  flatGraphOf(traverse([...graph.parameters, ...graph.outputs]), graph);

/** A graph's parameters, and then its other values in the order in which they were made. */
export interface Listing extends Graph {
  readonly values: readonly Value[];
  /** One for each parameter. */
  readonly roles: readonly Role[];
}

/** `needed` is what `traverse` gives for the outputs. The listing lasts until the next traversal, as positions do. */
export function listingOf(graph: Graph, roles: readonly Role[], needed: readonly Value[]): Listing {
  const computed = needed.filter(({ op }) => op.kind !== 'parameter').sort((a, b) => a.serial - b.serial);
  const values = graph.parameters.concat(computed);
  for (let position = 0; position < values.length; position++) values[position].position = position;
  return { ...graph, roles, values };
}

export const flattenListing = (listing: Listing): FlatGraph => flatGraphOf(listing.values, listing, listing.roles);

/** The graph that `flat` describes, with `inputs` in place of its parameters if they are given. */
export function inflate(flat: FlatGraph, inputs: readonly Value[] = []): Graph {
  const values = new Array<Value>(flat.nodes.length);
  for (const [i, input] of inputs.entries()) values[flat.parameters[i]] = input;
  const at = (positions: readonly number[]): Value[] => positions.map((position) => values[position]);
  for (const [i, node] of flat.nodes.entries())
    values[i] ??= new Value(node.op, at(node.inputs), node.dims, node.dtype);
  return { parameters: at(flat.parameters), outputs: at(flat.outputs) };
}

/** The value whose memory `value` shares: itself, unless it is a reshape. */
export function behindReshapes(value: Value): Value {
  let source = value;
  while (source.op.kind === 'reshape') source = source.inputs[0];
  return source;
}
