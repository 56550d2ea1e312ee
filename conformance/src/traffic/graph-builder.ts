import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { bytesOf, sizeOf } from '@sinter/core';
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as Kind,
  ModelProtoSchema,
  type NodeProtoSchema,
  type TensorProtoSchema,
  TensorProto_DataType as Type,
  type ValueInfoProtoSchema,
} from 'onnx-buf';
import { noise } from '../benchmarks/noise.js';

type Attributes = Readonly<Record<string, number | readonly number[] | string>>;

/** A name leaves the axis open. */
type Dimension = number | string;

function attributeOf([name, value]: [string, Attributes[string]]): MessageInitShape<typeof AttributeProtoSchema> {
  if (typeof value === 'string') return { name, type: Kind.STRING, s: new Uint8Array(Buffer.from(value)) };
  if (typeof value === 'number') return { name, type: Kind.INT, i: BigInt(value) };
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

/** Writes a small ONNX model. Each method gives the name of the value that it makes. */
export class GraphBuilder {
  private readonly inputs: MessageInitShape<typeof ValueInfoProtoSchema>[] = [];
  private readonly initializers: MessageInitShape<typeof TensorProtoSchema>[] = [];
  private readonly nodes: MessageInitShape<typeof NodeProtoSchema>[] = [];

  input(name: string, type: Type, dims: readonly Dimension[]): string {
    this.inputs.push(valueInfoOf(name, type, dims));
    return name;
  }

  constant(dataType: Type, dims: readonly number[], data: Float32Array | BigInt64Array | Int8Array): string {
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

  nodeOfSeveral(opType: string, input: string[], outputs: number, attributes: Attributes = {}): string[] {
    const name = `${opType}_${this.nodes.length}`;
    const output = Array.from({ length: outputs }, (_, i) => `${name}_${i}`);
    this.nodes.push({ name, opType, input, output, attribute: Object.entries(attributes).map(attributeOf) });
    return output;
  }

  /** The file of the model whose one result is `output`, in float32. */
  encode(output: string): Uint8Array {
    const { inputs: input, initializers: initializer, nodes: node } = this;
    const graph = { name: 'built', input, initializer, node, output: [valueInfoOf(output, Type.FLOAT)] };
    return toBinary(
      ModelProtoSchema,
      create(ModelProtoSchema, { irVersion: 8n, opsetImport: [{ version: 17n }], graph }),
    );
  }
}
