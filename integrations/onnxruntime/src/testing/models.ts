// Builds small ONNX models for tests.

import { create, toBinary } from '@bufbuild/protobuf';
import { bytesOf, encode, sizeOf } from '@sinter/core';
import { AttributeProto_AttributeType as Kind, ModelProtoSchema } from 'onnx-buf';
import { Tensor } from 'onnxruntime-node';
import { typeCodeOf } from '../element-types.js';

export const tensor = (type, values, dims = [values.length]) => new Tensor(type, encode(values, type), dims);
export const floats = (values, dims = [values.length]) => tensor('float32', values, dims);
export const longs = (values, dims = [values.length]) => tensor('int64', values, dims);

let state = 1;

export function restartNoise() {
  state = 1;
}

/** Uniform numbers, the same on every run of a test file. */
export function noise(dims, { low = -1, high = 1, type = 'float32' } = {}) {
  const values = Array.from({ length: sizeOf(dims) }, () => {
    state = (state * 48271) % 2147483647;
    return low + ((high - low) * state) / 2147483647;
  });
  return tensor(type, values, dims);
}

const FLOAT_ATTRIBUTES = [
  'mask_filter_value',
  'offset',
  'scale',
  'softcap',
  'alpha',
  'beta',
  'bias',
  'epsilon',
  'high',
  'low',
  'mean',
  'swiglu_limit',
  'qk_norm_epsilon',
  'gamma',
  'max',
  'min',
  'value',
  'activation_alpha',
  'activation_beta',
  'clip',
  'cubic_coeff_a',
  'extrapolation_value',
  'scales',
  'spatial_scale',
];

function tensorProto(name, { type, dims, data, externalFile, range }) {
  const head = { name, dataType: typeCodeOf(type), dims: dims.map(BigInt) };
  if (!externalFile) return { ...head, rawData: bytesOf(data) };
  const externalData = Object.entries({ location: externalFile, ...range }).map(([key, value]) => ({ key, value }));
  return { ...head, dataLocation: 1, externalData };
}

function attributeProto([name, value]) {
  if (typeof value === 'string') return { name, type: Kind.STRING, s: new TextEncoder().encode(value) };
  if (Array.isArray(value) && typeof value[0] === 'string') {
    return { name, type: Kind.STRINGS, strings: value.map((text) => new TextEncoder().encode(text)) };
  }
  if (Array.isArray(value) && FLOAT_ATTRIBUTES.includes(name)) return { name, type: Kind.FLOATS, floats: value };
  if (Array.isArray(value)) return { name, type: Kind.INTS, ints: value.map(BigInt) };
  if (value instanceof Tensor) return { name, type: Kind.TENSOR, t: tensorProto(name, value) };
  if (typeof value === 'object') return { name, type: Kind.GRAPH, g: graphProto(value, name) };
  return FLOAT_ATTRIBUTES.includes(name) || !Number.isInteger(value)
    ? { name, type: Kind.FLOAT, f: value }
    : { name, type: Kind.INT, i: BigInt(value) };
}

/** An attribute that is a plain object is a subgraph. The node is named after its first output. */
export function node(op, inputs, outputs, attributes = {}) {
  const output = [outputs].flat();
  const [opType, domain = ''] = op.split('@');
  const attribute = Object.entries(attributes).map(attributeProto);
  return { name: output[0], opType, domain, input: [inputs].flat(), output, attribute };
}

function inputProto([name, { type, dims }]) {
  const sizeProto = (size) =>
    typeof size === 'string' ? { case: 'dimParam', value: size } : { case: 'dimValue', value: BigInt(size) };
  const shape = dims && { dim: dims.map((size) => ({ value: sizeProto(size) })) };
  return { name, type: { value: { case: 'tensorType', value: { elemType: typeCodeOf(type), shape } } } };
}

function graphProto({ inputs = {}, constants = {}, nodes, outputs = ['y'] }, name) {
  return {
    name,
    node: nodes,
    input: Object.entries(inputs).map(inputProto),
    initializer: Object.entries(constants).map(([key, value]) => tensorProto(key, value)),
    output: outputs.map((output) => ({ name: output })),
  };
}

/**
 * `inputs` maps names to anything with a `type` and `dims`, such as the feeds. ONNX Runtime infers the outputs' types.
 */
export function model({ opset = 21, ...graph }) {
  const opsetImport = [
    { domain: '', version: BigInt(opset) },
    { domain: 'com.microsoft', version: 1n },
  ];
  return toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, { irVersion: 10n, opsetImport, graph: graphProto(graph, 'main') }),
  );
}

/** Marks an operand of `single` as a constant of the model. */
export const fixed = (value) => ({ constant: value });

/** A model of one node, and its feeds. An operand that is undefined is left out. `declare` gives an input's axes. */
export function single(
  op,
  operands,
  attributes = {},
  { opset = 21, outputs = ['y'], declare = (_, { dims }) => dims } = {},
) {
  const [feeds, constants] = [{}, {}];
  const names = operands.map((operand, index) => {
    if (!operand) return '';
    if (operand.constant) constants[`x${index}`] = operand.constant;
    else feeds[`x${index}`] = operand;
    return `x${index}`;
  });
  const nodes = [node(op, names, outputs, attributes)];
  const inputs = Object.fromEntries(
    Object.entries(feeds).map(([name, x]) => [name, { type: x.type, dims: declare(name, x) }]),
  );
  return { feeds, model: model({ opset, inputs, constants, nodes, outputs: outputs.filter(Boolean) }) };
}

/** A node that Sinter leaves to the CPU provider. It computes (x − 0.25) · 0.5. */
export const onHost = (input, output) => node('Scaler@ai.onnx.ml', input, output, { offset: [0.25], scale: [0.5] });
