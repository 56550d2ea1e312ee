// One fused group of nodes, and the programs made from it.

import {
  bytesOf,
  type DType,
  decode,
  encode,
  full,
  type HostArray,
  Lru,
  messageOf,
  type Precision,
  type Scalar,
  type Shape,
  SinterError,
  type StepReport,
  show,
  sizeOf,
  type Value,
} from '@sinter/core';
import type { OrtGraph, OrtNode, OrtTensor } from '@sinter/native';
import type { CompiledFunction, Runtime } from '@sinter/runtime';
import { dtypeOf, elementsOf } from './element-types.js';
import { type HostValues, LoweredNode, type Rule, scalarsOf } from './lower/node.js';
import { hostInputsOf, labelOf, ruleFor } from './lower/rules.js';

/** How many sets of input shapes a partition keeps programs for. */
const MOST_PROGRAMS = 32;

/** The partition, lowered for one set of input shapes and host inputs. */
interface Specialisation {
  readonly compiled: CompiledFunction;
  /** For each output, its held value if shapes and constants alone decide it. `compiled` gives the others. */
  readonly known: readonly (Value | undefined)[];
}

/** The values whose elements some rule reads while lowering, directly or through other nodes. */
function hostValuesOf(nodes: readonly OrtNode[]): Set<string> {
  const names = new Set<string>();
  for (const node of nodes.toReversed()) {
    const passesOn = !ruleFor(node)?.shapeOnly && node.outputs.some((name) => names.has(name));
    for (const name of passesOn ? node.inputs.filter(Boolean) : hostInputsOf(node)) names.add(name);
  }
  return names;
}

/** Holds the values that one lowering makes or reads on the host. */
class Scope implements HostValues {
  private readonly held: Value[] = [];

  constructor(private readonly runtime: Runtime) {}

  wrap(data: HostArray, shape: Shape, dtype: DType): Value {
    const value = this.runtime.fromHost(data, shape, dtype);
    this.held.push(value);
    return value;
  }

  constant(elements: readonly Scalar[], shape: Shape, dtype: DType): Value {
    return this.wrap(encode(elements, dtype), shape, dtype);
  }

  peek(value: Value): HostArray | undefined {
    this.held.push(this.runtime.hold(value));
    return this.runtime.peek(value);
  }

  read(value: Value): Scalar[] {
    if (value.op.kind === 'literal') return [value.op.value];
    return [...decode(this.peek(value) ?? this.runtime.read(value), value.dtype)];
  }

  release(): void {
    for (const value of this.held) this.runtime.release(value);
  }
}

export class Partition {
  private readonly nodes: readonly OrtNode[];
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  private readonly dtypes: ReadonlyMap<string, DType | undefined>;
  private readonly constants = new Map<string, Value>();
  private readonly weights: Value[] = [];
  private readonly programs = new Lru<string, Specialisation>(MOST_PROGRAMS, (program) => this.drop(program));
  private latest: Specialisation | undefined;

  /** For each input, whether its elements decide the program, as those of Reshape's shape do. */
  readonly isHostInput: readonly boolean[];

  /** It copies the graph's constants, which ONNX Runtime is about to free. */
  constructor(
    private readonly runtime: Runtime,
    private readonly precision: Precision,
    { nodes, inputs, outputs, values }: OrtGraph,
  ) {
    this.nodes = nodes;
    this.inputs = inputs;
    this.outputs = outputs;
    this.dtypes = new Map(values.map(({ name, type }) => [name, dtypeOf(type)]));
    const onHost = hostValuesOf(nodes);
    this.isHostInput = inputs.map((name) => onHost.has(name));
    try {
      for (const { name, constant } of values) if (constant) this.constants.set(name, this.constantOf(constant));
    } catch (error) {
      this.dispose();
      throw error;
    }
  }

  /**
   * Queues a run, and gives held results. `elements` has those of each host input, in its place. With `tune`, the
   * program is first made as fast as it can be.
   */
  run(inputs: readonly Value[], elements: readonly (HostArray | undefined)[], tune: boolean): Value[] {
    // Bits, not numbers, so that −0 differs from 0.
    const key = inputs.map(({ shape }, i) => `${shape}:${elements[i] ? bytesOf(elements[i]) : ''}`).join(';');
    const program = this.programs.obtain(key, () => this.specialise(inputs, elements));
    this.latest = program;
    if (!program.known.includes(undefined)) return program.known.map((value) => this.runtime.hold(value as Value));
    if (tune) program.compiled.warmup();
    const computed = program.compiled.run(inputs.filter((_, i) => !this.isHostInput[i])).reverse();
    return program.known.map((value) => (value ? this.runtime.hold(value) : (computed.pop() as Value)));
  }

  /** The steps of the program that ran last. */
  explain(): StepReport[] {
    return this.latest?.compiled.explain() ?? [];
  }

  dispose(): void {
    this.latest = undefined;
    this.programs.clear();
    for (const weight of this.weights.splice(0)) this.runtime.release(weight);
  }

  private constantOf(constant: OrtTensor): Value {
    const dtype = dtypeOf(constant.type) as DType;
    // As a literal, a single number is seen by the passes: Clip from 0 to 6 becomes a convolution's epilogue.
    if (sizeOf(constant.shape) === 1) return full(constant.shape, scalarsOf(constant)[0], dtype);
    const weight = this.runtime.fromHost(elementsOf(constant.data as ArrayBuffer, dtype), constant.shape, dtype);
    this.weights.push(weight);
    return this.runtime.markWeight(weight);
  }

  private specialise(inputs: readonly Value[], elements: readonly (HostArray | undefined)[]): Specialisation {
    const scope = new Scope(this.runtime);
    let known: (Value | undefined)[] = [];
    const trace = (standIns: readonly Value[]): Value[] => {
      const remaining = standIns.toReversed();
      const given = inputs.map(({ shape, dtype }, i) =>
        elements[i] ? scope.wrap(elements[i], shape, dtype) : (remaining.pop() as Value),
      );
      const outputs = this.lower(given, scope);
      known = outputs.map((value) => (scope.peek(value) ? value : undefined));
      return outputs.filter((_, i) => !known[i]);
    };
    try {
      const types = inputs.filter((_, i) => !this.isHostInput[i]);
      const compiled = this.runtime.compile(trace, types, this.precision);
      return { compiled, known: known.map((value) => value && this.runtime.hold(value)) };
    } finally {
      scope.release();
    }
  }

  private lower(inputs: readonly Value[], host: HostValues): Value[] {
    const values = new Map(this.inputs.map((name, i) => [name, inputs[i]]));
    for (const [name, constant] of this.constants) values.set(name, constant);
    for (const node of this.nodes) {
      const operands = node.inputs.map((name) => values.get(name));
      const lowered = new LoweredNode(node, operands, this.dtypes.get(node.outputs[0]) as DType, host);
      try {
        const results = [(ruleFor(node) as Rule).lower(lowered)].flat();
        for (const [i, name] of node.outputs.entries()) if (name) values.set(name, results[i]);
      } catch (error) {
        // The ops' own messages give convolutions' shapes channels-last, so the model's shapes come first.
        const shapes = operands.flatMap((operand) => (operand ? show(operand.shape) : []));
        const code = error instanceof SinterError ? error.code : 'INVALID_ARGUMENT';
        throw new SinterError(code, `${labelOf(node)} of ${shapes.join(', ')}: ${messageOf(error)}`, { cause: error });
      }
    }
    return this.outputs.map((name) => values.get(name) as Value);
  }

  private drop({ compiled, known }: Specialisation): void {
    compiled.dispose();
    for (const value of known) if (value) this.runtime.release(value);
  }
}
