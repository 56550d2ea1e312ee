// Turns nodes into values, for inputs whose sizes may be symbolic.

import {
  type Coroutine,
  complete,
  concat,
  type DType,
  decode,
  dim,
  type EnginePolicy,
  encode,
  type Float8,
  full,
  type HostArray,
  isFloat,
  messageOf,
  reshape,
  type Scalar,
  type Shape,
  type ShapeEnv,
  SinterError,
  show,
  type Value,
  withDims,
} from '@sinter/core';
import type { OrtNode, OrtValueInfo } from '@sinter/native';
import type { Runtime, Settings } from '@sinter/runtime';
import { type Element, SizeEvaluator } from '@sinter/runtime';
import type { Nibbles } from '../element-types.js';
import { type HostValues, LoweredNode, type Rule } from '../lower/node.js';
import { hostInputsOf, labelOf, ruleFor } from '../lower/rules.js';
import type { Decoder } from './decoding.js';
import { keyFor } from './draws.js';
import { type NodeFilter, NodePrecision } from './node-precision.js';

/** What all the programs of a session are made with. */
export interface SessionContext {
  readonly runtime: Runtime;
  readonly settings: Settings;
  /** The settings of single convolutions, by the node's name. */
  readonly engines: ReadonlyMap<string, Partial<EnginePolicy>>;
  readonly keepsFloat32: NodeFilter;
  /** Whether any output may stay on the device. A cache that goes to the host at each run cannot grow in place. */
  readonly keepsOutputs: boolean;
}

/** A partition's graph, with its constants on the device. */
export interface Source extends SessionContext {
  readonly nodes: readonly OrtNode[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly dtypes: ReadonlyMap<string, DType | undefined>;
  readonly constants: ReadonlyMap<string, Value>;
  /** Those of the constants that have 4-bit integers. */
  readonly nibbles: ReadonlyMap<string, Nibbles | undefined>;
  /** The formats of the values whose bytes are 8-bit floats. */
  readonly float8: ReadonlyMap<string, Float8 | undefined>;
  /** The shapes that the model gives its values, where it does. */
  readonly declared: ReadonlyMap<string, OrtValueInfo['shape']>;
  /** Whether the model leaves any size of the inputs open. */
  readonly isOpen: boolean;
  /** If its nodes draw random numbers, its programs take one more input, whose elements this gives for each run. */
  readonly nextDraws?: () => Uint32Array;
  /** Set if it has a KV cache. */
  readonly decoder?: Decoder;
}

/** The values whose elements some rule reads while lowering, directly or through other nodes. */
export function hostValuesOf(nodes: readonly OrtNode[]): Set<string> {
  const names = new Set<string>();
  for (const node of nodes.toReversed()) {
    const passesOn = !ruleFor(node)?.shapeOnly && node.outputs.some((name) => names.has(name));
    for (const name of passesOn ? node.inputs.filter(Boolean) : hostInputsOf(node)) names.add(name);
  }
  return names;
}

/** One lowering. It holds the values that it makes on the host, until it is released. */
export class Lowering implements HostValues {
  private readonly values = new Map<string, Value>();
  private readonly held: Value[] = [];
  private readonly evaluator = new SizeEvaluator();
  /** The small tensors that have symbolic sizes among their elements. */
  private readonly sizeLists = new Set<Value | undefined>();

  /** `env` is that of the symbolic sizes, if there are any. */
  constructor(
    private readonly source: Source,
    private readonly env?: ShapeEnv,
  ) {}

  /** Names an input. A host input has `elements`. */
  define(name: string, input: Value, elements?: readonly Element[]): void {
    if (elements?.some(dim.isSymbolic)) {
      this.evaluator.define(input, elements);
      this.sizeLists.add(input);
    }
    this.values.set(
      name,
      !elements || this.sizeLists.has(input) ? input : this.constant(elements, input.shape, input.dtype),
    );
  }

  /** `draws` is the input from which random numbers follow, if the source has one. */
  *lower(draws?: Value): Coroutine<void> {
    const { nodes, dtypes, engines, settings, keepsFloat32, outputs } = this.source;
    const precision = new NodePrecision(settings, keepsFloat32, outputs);
    for (const [position, node] of nodes.entries()) {
      const operands = node.inputs.map((name) => this.valueOf(name));
      const dtype = dtypes.get(node.outputs[0]) as DType;
      if (this.env) this.env.origin = labelOf(node);
      try {
        const lowered = (ruleFor(node) as Rule).lower(
          new LoweredNode(node, operands, dtype, this, engines.get(node.name), () =>
            keyFor(draws as Value, node, position),
          ),
        );
        const isOnSizes = operands.some((operand) => this.sizeLists.has(operand));
        const results = isOnSizes ? [lowered].flat() : precision.apply(node, operands, [lowered].flat());
        node.outputs.forEach((name, i) => {
          if (name) this.values.set(name, isOnSizes ? this.folded(results[i]) : results[i]);
        });
      } catch (error) {
        // The ops' own messages give convolutions' shapes channels-last, so the model's shapes come first.
        const shapes = operands.flatMap((operand) => (operand ? show(operand.dims) : []));
        const code = error instanceof SinterError ? error.code : 'INVALID_ARGUMENT';
        throw new SinterError(code, `${labelOf(node)} of ${shapes.join(', ')}: ${messageOf(error)}`, { cause: error });
      }
      yield;
    }
  }

  valueOf(name: string): Value | undefined {
    return this.values.get(name) ?? this.source.constants.get(name);
  }

  constant(elements: readonly Element[], shape: Shape, dtype: DType): Value {
    const simplest = elements.map((element) => (dim.isSymbolic(element) ? dim.simplified(element) : element));
    if (!simplest.some(dim.isSymbolic)) {
      this.held.push(this.source.runtime.fromHost(encode(simplest as Scalar[], dtype), shape, dtype));
      return this.held[this.held.length - 1];
    }
    const list = reshape(
      concat(
        simplest.map((element) => full([1], element, dtype)),
        0,
      ),
      shape,
    );
    this.sizeLists.add(list);
    return list;
  }

  /** The elements of a value, if the host has them without the device's help. */
  hostElementsOf(value: Value): HostArray | readonly Element[] | undefined {
    if (this.sizeLists.has(value)) return this.evaluator.elementsOf(value);
    return value.symbolic ? undefined : this.holding(value, () => this.source.runtime.peek(value));
  }

  read(value: Value): readonly Element[] {
    const small = this.evaluator.elementsOf(value);
    if (small) return small;
    const { runtime } = this.source;
    const [pinned] = complete(withDims({ parameters: [], outputs: [value] }, dim.pin)).outputs;
    const read = (): Scalar[] =>
      Array.from<Scalar>(
        decode(
          this.holding(pinned, () => runtime.read(pinned)),
          value.dtype,
        ),
      );
    return this.evaluator.elementsOf(pinned) ?? read();
  }

  isConstant(name: string): boolean {
    return this.source.constants.has(name);
  }

  nibblesOf(name: string): Nibbles | undefined {
    return this.source.nibbles.get(name);
  }

  float8Of(name: string): Float8 | undefined {
    return this.source.float8.get(name);
  }

  isWhole(element: Element): boolean {
    return this.evaluator.isWhole(element);
  }

  release(): void {
    for (const value of this.held) this.source.runtime.release(value);
  }

  /** Shape arithmetic is done here and now, so that the device meets only its results. */
  private folded(value: Value): Value {
    const elements = this.evaluator.elementsOf(value);
    if (!elements) return value;
    if (!isFloat(value.dtype)) return this.constant(elements, value.shape, value.dtype);
    if (elements.some(dim.isSymbolic)) this.sizeLists.add(value);
    return value;
  }

  private holding<Result>(value: Value, use: () => Result): Result {
    const { runtime } = this.source;
    runtime.hold(value);
    try {
      return use();
    } finally {
      runtime.release(value);
    }
  }
}
