import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { bytesOf, type HostArray, sizeOf } from '@sinter/core';
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as Kind,
  TensorProto_DataLocation as Location,
  ModelProtoSchema,
  type NodeProtoSchema,
  type TensorProtoSchema,
  TensorProto_DataType as Type,
  type ValueInfoProtoSchema,
} from 'onnx-buf';
import { noise } from '../benchmarks/noise.js';

/** A bare number is an integer. */
type Attributes = Readonly<Record<string, number | readonly number[] | string | { readonly float: number }>>;

/** Where a constant's bytes lie in a file beside the model. */
export interface Extent {
  readonly location: string;
  readonly offset: number;
  readonly length: number;
}

const CONTRIB = 'com.microsoft';

/** A name leaves the axis open. */
type Dimension = number | string;

function attributeOf([name, value]: [string, Attributes[string]]): MessageInitShape<typeof AttributeProtoSchema> {
  if (typeof value === 'string') return { name, type: Kind.STRING, s: new Uint8Array(Buffer.from(value)) };
  if (typeof value === 'number') return { name, type: Kind.INT, i: BigInt(value) };
  if ('float' in value) return { name, type: Kind.FLOAT, f: value.float };
  return { name, type: Kind.INTS, ints: value.map(BigInt) };
}

function valueInfoOf(
  name: string,
  elemType: Type,
  dims?: readonly Dimension[],
): MessageInitShape<typeof ValueInfoProtoSchema> {
  const dim = dims?.map((size) => ({
    value:
      typeof size === 'string'
        ? ({ case: 'dimParam', value: size } as const)
        : ({ case: 'dimValue', value: BigInt(size) } as const),
  }));
  return { name, type: { value: { case: 'tensorType', value: { elemType, shape: dim && { dim } } } } };
}

/** Writes an ONNX model. Each method gives the name of the value that it makes. */
export class GraphBuilder {
  private readonly inputs: MessageInitShape<typeof ValueInfoProtoSchema>[] = [];
  private readonly outputs: MessageInitShape<typeof ValueInfoProtoSchema>[] = [];
  private readonly initializers: MessageInitShape<typeof TensorProtoSchema>[] = [];
  private readonly nodes: MessageInitShape<typeof NodeProtoSchema>[] = [];

  input(name: string, type: Type, dims: readonly Dimension[]): string {
    this.inputs.push(valueInfoOf(name, type, dims));
    return name;
  }

  /** Makes a node's result an output of the model, under a new name. */
  output(name: string, value: string, type: Type, dims?: readonly Dimension[]): string {
    const rename = (each: string): string => (each === value ? name : each);
    for (const node of this.nodes) [node.input, node.output] = [node.input?.map(rename), node.output?.map(rename)];
    this.outputs.push(valueInfoOf(name, type, dims));
    return name;
  }

  external(dataType: Type, dims: readonly number[], extent: Extent): string {
    const name = `constant_${this.initializers.length}`;
    const externalData = Object.entries(extent).map(([key, value]) => ({ key, value: String(value) }));
    this.initializers.push({ name, dataType, dims: dims.map(BigInt), dataLocation: Location.EXTERNAL, externalData });
    return name;
  }

  constant(dataType: Type, dims: readonly number[], data: HostArray): string {
    const name = `constant_${this.initializers.length}`;
    this.initializers.push({
      name,
      dataType,
      dims: dims.map(BigInt),
      rawData: bytesOf(data) as Uint8Array<ArrayBuffer>,
    });
    return name;
  }

  scalar(value: number): string {
    return this.constant(Type.FLOAT, [], Float32Array.of(value));
  }

  longs(...values: number[]): string {
    return this.constant(Type.INT64, [values.length], BigInt64Array.from(values, BigInt));
  }

  /** Seeded noise within `spread` of zero. */
  weight(dims: readonly number[], spread: number): string {
    return this.constant(Type.FLOAT, dims, noise(sizeOf(dims), this.initializers.length + 1, 0, spread));
  }

  node(opType: string, input: string[], attributes: Attributes = {}): string {
    return this.nodeOfSeveral(opType, input, 1, attributes)[0];
  }

  /** `op` may start with `com.microsoft:`. `outputs` is a count, or says for each whether it is wanted. */
  nodeOfSeveral(
    op: string,
    input: string[],
    outputs: number | readonly boolean[],
    attributes: Attributes = {},
  ): string[] {
    const [opType, domain] = op.split(':').reverse();
    const name = `${opType}_${this.nodes.length}`;
    const wanted = typeof outputs === 'number' ? new Array<boolean>(outputs).fill(true) : outputs;
    const output = wanted.map((isWanted, i) => (isWanted ? `${name}_${i}` : ''));
    this.nodes.push({ name, opType, domain, input, output, attribute: Object.entries(attributes).map(attributeOf) });
    return output;
  }

  /** The model's file. `result` is one more output, in float32. */
  encode(result?: string): Uint8Array {
    const { inputs: input, initializers: initializer, nodes: node } = this;
    const output = result ? [...this.outputs, valueInfoOf(result, Type.FLOAT)] : this.outputs;
    const contrib = node.some(({ domain }) => domain === CONTRIB) ? [{ domain: CONTRIB, version: 1n }] : [];
    const graph = { name: 'built', input, initializer, node, output };
    return toBinary(
      ModelProtoSchema,
      create(ModelProtoSchema, { irVersion: 8n, opsetImport: [{ version: 17n }, ...contrib], graph }),
    );
  }
}
