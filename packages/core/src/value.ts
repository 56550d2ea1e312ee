import { bytesPer, type DType } from './dtype.js';
import type { Op, OpOf, Role } from './op.js';
import { type Shape, sizeOf } from './shape.js';

export interface TensorType {
  readonly shape: Shape;
  readonly dtype: DType;
}

export const byteLengthOf = ({ shape, dtype }: TensorType): number => sizeOf(shape) * bytesPer(dtype);

export const PARAMETERS: Readonly<Record<Role, OpOf<'parameter'>>> = {
  input: { kind: 'parameter', role: 'input' },
  weight: { kind: 'parameter', role: 'weight' },
  scalar: { kind: 'parameter', role: 'scalar' },
};

let created = 0;

/**
 * A node of the graph: the result of one primitive. Its elements never change. The runtime may swap `op` and `inputs`
 * for a parameter that holds the same elements, once they are computed.
 */
export class Value implements TensorType {
  /** Rises with each value made, so it is also a topological order. */
  readonly serial = created++;
  readonly size: number;
  /** True if it depends on nothing but weights and literals. */
  readonly invariant: boolean;
  /** Scratch for traversals, which are too hot for a Map. */
  visit = 0;
  position = 0;
  /** The runtime's record of this value. */
  record: unknown = undefined;

  constructor(
    public op: Op,
    public inputs: readonly Value[],
    readonly shape: Shape,
    readonly dtype: DType,
  ) {
    this.size = sizeOf(shape);
    let invariant = op.kind !== 'parameter' || op.role === 'weight';
    for (let i = 0; invariant && i < inputs.length; i++) invariant = inputs[i].invariant;
    this.invariant = invariant;
  }

  get rank(): number {
    return this.shape.length;
  }
}

export const parameter = ({ shape, dtype }: TensorType, role: Role = 'input'): Value =>
  new Value(PARAMETERS[role], [], shape, dtype);
