import { create, type MessageInitShape, toBinary } from '@bufbuild/protobuf';
import { bytesOf } from '@sinter/core';
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as Kind,
  ModelProtoSchema,
  type NodeProtoSchema,
  TensorProto_DataType,
  type ValueInfoProtoSchema,
} from 'onnx-buf';
import { EPSILON, type Layers, type Model } from './model.js';
import { resnet } from './resnet.js';

type Attribute = MessageInitShape<typeof AttributeProtoSchema>;

export const INPUT = 'images';
export const OUTPUT = 'logits';

const int = (name: string, value: number): Attribute => ({ name, type: Kind.INT, i: BigInt(value) });
const ints = (name: string, values: number[]): Attribute => ({ name, type: Kind.INTS, ints: values.map(BigInt) });

const sliding = (size: number, stride: number): Attribute[] => [
  ints('kernel_shape', [size, size]),
  ints('strides', [stride, stride]),
  ints('pads', new Array<number>(4).fill(size >> 1)),
];

function batchOf(name: string, sizes: number[]): MessageInitShape<typeof ValueInfoProtoSchema> {
  const dim = [
    { value: { case: 'dimParam', value: 'batch' } as const },
    ...sizes.map((size) => ({ value: { case: 'dimValue', value: BigInt(size) } as const })),
  ];
  return {
    name,
    type: { value: { case: 'tensorType', value: { elemType: TensorProto_DataType.FLOAT, shape: { dim } } } },
  };
}

function encode({ architecture, weights }: Model): Uint8Array {
  const nodes: MessageInitShape<typeof NodeProtoSchema>[] = [];
  function node(
    opType: string,
    input: string[],
    attribute: Attribute[] = [],
    name = `${opType}_${nodes.length}`,
  ): string {
    nodes.push({ name, opType, input, output: [name], attribute });
    return name;
  }
  const layers: Layers<string> = {
    conv: (x, name, { size, stride }) => node('Conv', [x, `${name}.weight`], sliding(size, stride)),
    batchNorm(x, name) {
      const statistics = ['weight', 'bias', 'running_mean', 'running_var'].map((part) => `${name}.${part}`);
      return node('BatchNormalization', [x, ...statistics], [{ name: 'epsilon', type: Kind.FLOAT, f: EPSILON }]);
    },
    relu: (x) => node('Relu', [x]),
    add: (a, b) => node('Add', [a, b]),
    maxPool: (x) => node('MaxPool', [x], sliding(3, 2)),
    globalAveragePool: (x) => node('Flatten', [node('GlobalAveragePool', [x])], [int('axis', 1)]),
    linear: (x, name) => node('Gemm', [x, `${name}.weight`, `${name}.bias`], [int('transB', 1)], OUTPUT),
  };
  resnet(architecture, layers, INPUT);

  const { side, classes } = architecture;
  const graph = {
    name: 'resnet',
    node: nodes,
    input: [batchOf(INPUT, [3, side, side])],
    output: [batchOf(OUTPUT, [classes])],
    initializer: Array.from(weights, ([name, { shape, data }]) => ({
      name,
      dataType: TensorProto_DataType.FLOAT,
      dims: shape.map(BigInt),
      rawData: bytesOf(data) as Uint8Array<ArrayBuffer>,
    })),
  };
  return toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, { irVersion: 8n, opsetImport: [{ version: 17n }], graph }),
  );
}

const encoded = new WeakMap<Model, Uint8Array>();

/** The model as PyTorch exports it without folding: a dynamic batch, and a node for each batch norm. */
export function onnxModel(model: Model): Uint8Array {
  const bytes = encoded.get(model) ?? encode(model);
  encoded.set(model, bytes);
  return bytes;
}
