// Users' code sees plain numbers. When it records one structure with other numbers, those that differ become variables,
// and the graph is made again through the constructors, which derive every other size and guard the relations.

import type { Coroutine } from '../coroutine.js';
import type { DType, Scalar } from '../dtype.js';
import type { FlatGraph, FlatNode, Graph } from '../graph.js';
import { nameOf, type OpOf } from '../op.js';
import { literal } from '../primitives/sources.js';
import * as dim from '../symbolic/dim.js';
import type { Pattern } from '../symbolic/pattern.js';
import type { Dim } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { parameter } from '../value.js';
import { isPlainLiteral } from './outline.js';
import { offsetsOf, rebuilt, takesDims } from './rebuild.js';

export interface Generalised {
  /** Its parameters are the given graph's, then one for each of `scalars`. A check's message is its position. */
  readonly graph: Graph;
  /** The literals that differ, which have become data. */
  readonly scalars: readonly { readonly value: Dim; readonly dtype: DType }[];
}

class Generaliser {
  readonly scalars: { value: Dim; dtype: DType; parameter: Value }[] = [];
  /** Numbers that have been equal in every sample are taken to be one size. A later call may show otherwise. */
  private readonly sizes = new Map<string, Dim>();
  private readonly literals = new Map<string, number>();
  private checks = 0;
  private variables = 0;

  constructor(private readonly pattern: Pattern) {}

  /** Goes through the nodes as `outlineOf` does. `given` are the operands of a call. */
  *rebuild({ nodes, parameters, outputs }: FlatGraph, given?: readonly Value[]): Coroutine<Graph> {
    const values: Value[] = [];
    const calls = new Map<number, readonly Value[]>();
    for (const [i, operand] of given?.entries() ?? []) values[parameters[i]] = operand;
    for (const [position, node] of nodes.entries()) {
      const { op } = node;
      const inputs = node.inputs.map((input) => values[input]);
      this.pattern.env.origin = nameOf(op);
      if (op.kind === 'call') calls.set(position, (yield* this.rebuild(op.body, inputs)).outputs);
      else if (op.kind === 'pick') values[position] = this.noted((calls.get(node.inputs[0]) as Value[])[op.output]);
      else if (op.kind === 'parameter') values[position] = this.parameter(op, node, values[position]);
      else if (isPlainLiteral(op)) values[position] = this.literal(op.value, node.dtype);
      else values[position] = this.primitive(node, inputs);
      yield;
    }
    return { parameters: parameters.map((at) => values[at]), outputs: outputs.map((at) => values[at]) };
  }

  /** The size in the slot that is `ahead` of the next. */
  private sizeAt(ahead: number, low: number): Dim {
    const { pattern } = this;
    const variation = pattern.variation(ahead);
    if (variation === undefined || pattern.example(ahead) < low) return pattern.example(ahead);
    const size = this.sizes.get(variation) ?? pattern.variable(`s${this.variables++}`, low, ahead);
    this.sizes.set(variation, size);
    return size;
  }

  /** Fills the slots of a value's sizes. */
  private noted(value: Value): Value {
    for (const size of value.dims) {
      const variation = dim.isSymbolic(size) ? this.pattern.variation() : undefined;
      if (variation !== undefined && !this.sizes.has(variation)) this.sizes.set(variation, size);
      this.pattern.expect(size);
    }
    return value;
  }

  private parameter({ role }: OpOf<'parameter'>, node: FlatNode, operand: Value | undefined): Value {
    const { pattern } = this;
    const dims = operand?.dims ?? node.dims.map((_, axis) => this.sizeAt(axis, 1));
    const isScalar = role === 'scalar' && dim.areNumbers(dims) && pattern.variation(dims.length) === undefined;
    const kept = role === 'weight' || isScalar ? role : 'input';
    const value = this.noted(operand ?? parameter({ dims, dtype: node.dtype }, kept));
    pattern.expect(isScalar ? 1 : undefined);
    return value;
  }

  private literal(example: Scalar, dtype: DType): Value {
    const { pattern, scalars, literals } = this;
    const variation = pattern.variation();
    if (variation === undefined) {
      pattern.expect(pattern.example());
      return literal(example, dtype);
    }
    const key = `${dtype} ${variation}`;
    if (!literals.has(key)) {
      const value = pattern.variable(`c${scalars.length}`, -Infinity);
      literals.set(key, scalars.push({ value, dtype, parameter: parameter({ dims: [], dtype }, 'scalar') }) - 1);
    }
    const scalar = scalars[literals.get(key) as number];
    pattern.expect(scalar.value);
    return scalar.parameter;
  }

  /** A window that has moved along one axis will likely move along the others that it does not fill. */
  private offsets({ op, dims }: FlatNode, inputs: readonly Value[]): Dim[] {
    const offsets = offsetsOf(op).map((_, i) => this.sizeAt(dims.length + i, 0));
    if ((op.kind !== 'slice' && op.kind !== 'pad') || dim.areNumbers(offsets)) return offsets;
    return offsets.map((offset, i) => {
      const axis = op.kind === 'pad' ? i >> 1 : i;
      const isSettled = dim.isSymbolic(offset) || dim.hint(inputs[0].dims[axis]) === dims[axis];
      const isOtherEnd = op.kind === 'pad' && dim.isSymbolic(offsets[i ^ 1]);
      return isSettled || isOtherEnd ? offset : this.pattern.variable(`s${this.variables++}`, 0, dims.length + i);
    });
  }

  private primitive(node: FlatNode, inputs: readonly Value[]): Value {
    const { dtype } = node;
    const op = node.op.kind === 'check' ? { ...node.op, message: `${this.checks++}` } : node.op;
    const dims = takesDims(op) ? node.dims.map((_, axis) => this.sizeAt(axis, 1)) : node.dims;
    const offsets = this.offsets(node, inputs);
    const value = this.noted(rebuilt(op, dtype, inputs, dims, offsets));
    for (const offset of offsets) this.pattern.expect(offset);
    return value;
  }
}

/** `graph` is that of the pattern's latest sample, and the samples are the numbers of outlines with one structure. */
export function* generalise(graph: FlatGraph, pattern: Pattern): Coroutine<Generalised> {
  const generaliser = new Generaliser(pattern);
  const { parameters, outputs } = yield* generaliser.rebuild(graph);
  const { scalars } = generaliser;
  return { graph: { parameters: [...parameters, ...scalars.map((scalar) => scalar.parameter)], outputs }, scalars };
}
