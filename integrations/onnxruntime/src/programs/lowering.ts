// Turns nodes into values, for one set of input shapes.

import {
  type DType,
  decode,
  type EnginePolicy,
  encode,
  type HostArray,
  messageOf,
  type Scalar,
  type Shape,
  SinterError,
  show,
  type Value,
} from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import type { Runtime, Settings } from '@sinter/runtime';
import { type HostValues, LoweredNode, type Rule } from '../lower/node.js';
import { hostInputsOf, labelOf, ruleFor } from '../lower/rules.js';

/** What all the programs of a session are made with. */
export interface Target {
  readonly runtime: Runtime;
  readonly settings: Settings;
  /** The settings of single convolutions, by the node's name. */
  readonly engines: ReadonlyMap<string, Partial<EnginePolicy>>;
}

/** A partition's graph, with its constants on the device. */
export interface Source extends Target {
  readonly nodes: readonly OrtNode[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  readonly dtypes: ReadonlyMap<string, DType | undefined>;
  readonly constants: ReadonlyMap<string, Value>;
  /** As `hostValuesOf` gives them. */
  readonly readOnHost: ReadonlySet<string>;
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

/** One lowering. It holds the values that it makes or reads on the host, until it is released. */
export class Lowering implements HostValues {
  readonly values = new Map<string, Value>();
  /** Stand-ins for the tensors of which only the shape is given. */
  readonly outlines = new Map<string, Value>();
  private readonly held: Value[] = [];

  constructor(private readonly source: Source) {}

  lower(nodes: readonly OrtNode[]): void {
    const { dtypes, engines } = this.source;
    for (const node of nodes) {
      const rule = ruleFor(node) as Rule;
      const operands = node.inputs.map((name) => (rule.shapeOnly && this.outlines.get(name)) || this.valueOf(name));
      const dtype = dtypes.get(node.outputs[0]) as DType;
      try {
        const results = rule.lower(new LoweredNode(node, operands, dtype, this, engines.get(node.name)));
        node.outputs.forEach((name, i) => {
          if (name) this.values.set(name, Array.isArray(results) ? results[i] : results);
        });
      } catch (error) {
        // The ops' own messages give convolutions' shapes channels-last, so the model's shapes come first.
        const shapes = operands.flatMap((operand) => (operand ? show(operand.shape) : []));
        const code = error instanceof SinterError ? error.code : 'INVALID_ARGUMENT';
        throw new SinterError(code, `${labelOf(node)} of ${shapes.join(', ')}: ${messageOf(error)}`, { cause: error });
      }
    }
  }

  valueOf(name: string): Value | undefined {
    return this.values.get(name) ?? this.source.constants.get(name);
  }

  wrap(data: HostArray, shape: Shape, dtype: DType): Value {
    const value = this.source.runtime.fromHost(data, shape, dtype);
    this.held.push(value);
    return value;
  }

  constant(elements: readonly Scalar[], shape: Shape, dtype: DType): Value {
    return this.wrap(encode(elements, dtype), shape, dtype);
  }

  peek(value: Value): HostArray | undefined {
    const { runtime } = this.source;
    this.held.push(runtime.hold(value));
    return runtime.peek(value);
  }

  read(value: Value): Scalar[] {
    const { op } = value.op.kind === 'broadcast' && value.size === 1 ? value.inputs[0] : value;
    if (op.kind === 'literal') return [op.value];
    const { runtime } = this.source;
    const data = (value.op.kind === 'parameter' ? runtime.peek(value) : this.peek(value)) ?? runtime.read(value);
    return Array.from<Scalar>(decode(data, value.dtype));
  }

  release(): void {
    for (const value of this.held) this.source.runtime.release(value);
  }
}
