// What a lowering rule is, and what it sees of a node.

import {
  type Dim,
  type Dims,
  type DType,
  decode,
  dim,
  type EnginePolicy,
  type Float8,
  type Scalar,
  type Shape,
  type Value,
  withinLimit,
} from '@sinter/core';
import type { OrtAttribute, OrtNode, OrtTensor, OrtValueInfo } from '@sinter/native';
import type { Element } from '@sinter/runtime';
import { dtypeOf, elementsOf, float8Of, type Nibbles, storedTypeOf } from '../element-types.js';

/** How one operator becomes Sinter's ops. */
export interface Rule {
  /** The first version of the operator that `lower` is right for. The default is 1. */
  readonly since?: number;
  /** The inputs whose elements decide the program, such as Reshape's shape. Only these may be read on the host. */
  readonly hostInputs?: readonly number[];

  /** The inputs that may be constants of 4-bit integers. */
  readonly nibbleInputs?: readonly number[];
  /** Its inputs and outputs may be 8-bit floats. */
  readonly takesFloat8?: true;
  /** It looks at nothing but its input's shape. */
  readonly shapeOnly?: true;
  /**
   * For the manual: which nodes are left to the CPU provider, as the end of a sentence that begins with the operator.
   */
  readonly except?: string;
  /** For the manual: the sizes that it takes as plain numbers, so that each of their values needs a program. */
  readonly pins?: string;
  /** Whether a node may draw random numbers, and so call `randomKey`. */
  isRandom?(node: OrtNode): boolean;
  /** Why this node must be left to the CPU provider, if it must. */
  refuse?(node: UnclaimedNode): string | false;
  lower(node: LoweredNode): Value | Value[];
}

/** Rules by operator name. */
export type Rules = Readonly<Record<string, Rule>>;

/** The numbers in a tensor whose data is on the host. */
export function scalarsOf(tensor: OrtTensor): Scalar[] {
  const dtype = storedTypeOf(tensor)?.dtype as DType;
  return [...decode(elementsOf(tensor.data as ArrayBuffer, dtype), dtype)];
}

/** A node's attributes. ONNX Runtime has checked their types against the operator's schema. */
export class NodeAttributes {
  constructor(protected readonly node: OrtNode) {}

  get since(): number {
    return this.node.since;
  }

  number(name: string): number | undefined;
  number(name: string, otherwise: number): number;
  number(name: string, otherwise?: number): number | undefined {
    return (this.attribute(name) as number | undefined) ?? otherwise;
  }

  flag(name: string, otherwise = false): boolean {
    return this.number(name, Number(otherwise)) !== 0;
  }

  numbers(name: string): readonly number[] | undefined {
    return this.attribute(name) as number[] | undefined;
  }

  text(name: string, otherwise: string): string {
    return (this.attribute(name) as string | undefined) || otherwise;
  }

  texts(name: string): readonly string[] | undefined {
    return this.attribute(name) as string[] | undefined;
  }

  tensor(name: string): OrtTensor | undefined {
    return this.attribute(name) as OrtTensor | undefined;
  }

  get outputCount(): number {
    return this.node.outputs.length;
  }

  /** Whether the model asks for any output beyond the first. */
  get hasExtraOutputs(): boolean {
    return this.node.outputs.some((name, index) => index > 0 && name !== '');
  }

  private attribute(name: string): OrtAttribute | undefined {
    return this.node.attributes.find(([key]) => key === name)?.[1];
  }
}

/** A node as it is offered: types and constants are known, shapes seldom. */
export class UnclaimedNode extends NodeAttributes {
  constructor(
    node: OrtNode,
    private readonly values: ReadonlyMap<string, OrtValueInfo>,
  ) {
    super(node);
  }

  /** Undefined if that input is left out. */
  input(index: number): OrtValueInfo | undefined {
    return this.values.get(this.node.inputs[index]);
  }

  /** The elements of an input that is a constant of the model. */
  constant(index: number): Scalar[] | undefined {
    const constant = this.input(index)?.constant;
    return constant && scalarsOf(constant);
  }

  get givesFloat8(): boolean {
    return float8Of(this.values.get(this.node.outputs[0])?.type) !== undefined;
  }

  get dtype(): DType {
    return dtypeOf(this.input(0)?.type) as DType;
  }
}

/** What lowering needs from the runtime. */
export interface HostValues {
  isConstant(name: string): boolean;
  /** What the bytes of a constant stand for, if it has 4-bit integers. */
  nibblesOf(name: string): Nibbles | undefined;
  float8Of(name: string): Float8 | undefined;
  /** The elements of a value that depends only on constants and shapes. Some may be symbolic sizes. */
  read(value: Value): readonly Element[];
  /** Whether an element is a whole number at every size, as one of floats need not be. */
  isWhole(element: Element): boolean;
  constant(elements: readonly Element[], shape: Shape, dtype: DType): Value;
}

/** A node as it is lowered. Its inputs' sizes may be symbolic, and whatever reads one as a number pins it. */
export class LoweredNode extends NodeAttributes {
  constructor(
    node: OrtNode,
    private readonly operands: readonly (Value | undefined)[],
    readonly outputDtype: DType,
    readonly host: HostValues,
    /** The settings that the user has given for this node alone. */
    readonly engine: Partial<EnginePolicy> | undefined,
    /** A key for `random` that is this node's own, and new at each run. */
    readonly randomKey: () => Value,
  ) {
    super(node);
  }

  /** The inputs of an operator that has no optional ones, or the leading, required ones of any other. */
  get inputs(): readonly Value[] {
    return this.operands as readonly Value[];
  }

  optional(index: number): Value | undefined {
    return this.operands[index];
  }

  /** Whether an input is a constant of the model. */
  isConstant(index: number): boolean {
    return this.host.isConstant(this.node.inputs[index]);
  }

  /** If one of the rule's `nibbleInputs` has 4-bit integers, its operand is their bytes, and this describes them. */
  nibbles(index: number): Nibbles | undefined {
    return this.host.nibblesOf(this.node.inputs[index]);
  }

  /** The format of the first input, or of the output, if its bytes are 8-bit floats. */
  float8(side: 'inputs' | 'outputs'): Float8 | undefined {
    return this.host.float8Of(this.node[side][0]);
  }

  /** The same node on other inputs. */
  withInputs(operands: readonly (Value | undefined)[]): LoweredNode {
    return new LoweredNode(this.node, operands, this.outputDtype, this.host, this.engine, this.randomKey);
  }

  /** The elements of one of the rule's `hostInputs`. */
  elements(index: number): readonly Element[] | undefined {
    const operand = this.operands[index];
    if (!operand) return undefined;
    withinLimit(`input ${index + 1}`, dim.hint(operand.numel), 'numbers');
    return this.host.read(operand);
  }

  /** As `elements`, pinned. */
  scalars(index: number): Scalar[] | undefined {
    return this.elements(index)?.map((element) => (dim.isSymbolic(element) ? dim.pin(element) : element));
  }

  /** As `integers`, for sizes and offsets, which may stay symbolic. */
  sizes(index: number, attribute = ''): Dims | undefined {
    const sizeOf = (element: Element): Dim =>
      dim.isSymbolic(element) && this.host.isWhole(element) ? dim.simplified(element) : Number(element);
    return this.elements(index)?.map(sizeOf) ?? this.numbers(attribute);
  }

  /** As `scalars`, for axes and counts. Later opsets turned many attributes into inputs, so `attribute` is tried too. */
  integers(index: number, attribute = ''): readonly number[] | undefined {
    return this.scalars(index)?.map(Number) ?? this.numbers(attribute);
  }
}
