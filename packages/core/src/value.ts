import { bytesPer, type DType } from './dtype.js';
import { hasSymbolicAttributes, type Op, type OpOf, type Role } from './op.js';
import { type Shape, sizeOf } from './shape.js';
import * as dim from './symbolic/dim.js';
import type { Dim, Dims } from './symbolic/shape-env.js';

export interface TensorType {
  readonly shape: Shape;
  readonly dtype: DType;
}

/** A type whose sizes may be symbolic. */
export interface SymbolicType {
  readonly dims: Dims;
  readonly dtype: DType;
}

export const dimsOf = (type: TensorType | SymbolicType): Dims => ('dims' in type ? type.dims : type.shape);

export const byteLengthOf = ({ shape, dtype }: TensorType): number => sizeOf(shape) * bytesPer(dtype);

export const byteCountOf = ({ dims, dtype }: SymbolicType): Dim => dim.mul(dim.product(dims), bytesPer(dtype));

export const PARAMETERS: Readonly<Record<Role, OpOf<'parameter'>>> = {
  input: { kind: 'parameter', role: 'input' },
  weight: { kind: 'parameter', role: 'weight' },
  scalar: { kind: 'parameter', role: 'scalar' },
};

/** The sizes as numbers, each of which is pinned when it is read. */
function pinnedOnReading(dims: Dims): Shape {
  const shape = dims.map(dim.hint);
  for (const [axis, size] of dims.entries()) {
    if (typeof size !== 'number') Object.defineProperty(shape, axis, { get: () => dim.pin(size) });
  }
  return shape;
}

let created = 0;

/**
 * A node of the graph: the result of one primitive. Its elements never change. The runtime may swap `op` and `inputs`
 * for a parameter that holds the same elements, once they are computed.
 *
 * `dims` and `numel` may be symbolic. `shape` and `size` are always numbers, and pin what they read, so code that knows
 * nothing of symbolic sizes is right for them too.
 */
export class Value implements TensorType, SymbolicType {
  /** Rises with each value made, so it is also a topological order. */
  readonly serial = created++;
  readonly numel: Dim;
  /** True if any of `dims` is symbolic. */
  readonly symbolic: boolean;
  /** True if it depends on nothing but weights and literals, and unpacks none of them. */
  readonly invariant: boolean;
  /** Scratch for traversals, which are too hot for a Map. */
  visit = 0;
  position = 0;
  /** The runtime's record of this value. */
  record: unknown = undefined;

  constructor(
    public op: Op,
    public inputs: readonly Value[],
    readonly dims: Dims,
    readonly dtype: DType,
  ) {
    const numel = dim.product(dims);
    this.numel = numel;
    this.symbolic = typeof numel !== 'number' || (numel === 0 && !dim.areNumbers(dims));
    let invariant = !this.symbolic && (op.kind === 'parameter' ? op.role === 'weight' : op.kind !== 'dequantize');
    for (let i = 0; invariant && i < inputs.length; i++) invariant = inputs[i].invariant;
    this.invariant = invariant && !hasSymbolicAttributes(op);
  }

  get shape(): Shape {
    return this.symbolic ? pinnedOnReading(this.dims) : (this.dims as Shape);
  }

  get size(): number {
    return dim.pin(this.numel);
  }

  get rank(): number {
    return this.dims.length;
  }

  /** Whether it has no elements. A symbolic size is then held to being 0, or to not being 0. */
  get isEmpty(): boolean {
    return this.numel === 0 || (this.symbolic && this.dims.some(dim.isZero));
  }
}

export const parameter = (type: TensorType | SymbolicType, role: Role = 'input'): Value =>
  new Value(PARAMETERS[role], [], dimsOf(type), type.dtype);
