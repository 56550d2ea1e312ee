// Reads ONNX's node tests, and compares results with theirs.

import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { ALL_DTYPES, arrayTypeOf, decode, isBig, isFloat, sameShape, show } from '@sinter/core';
import { TensorProto_DataType as DataType, ModelProtoSchema, TensorProtoSchema } from 'onnx-buf';
import { Tensor } from 'onnxruntime-node';
import { redrawingOf } from './draws.mjs';

export const FOLDER = fileURLToPath(new URL('../../.cache/onnx-node-tests', import.meta.url));

// The tolerances are those of ONNX Runtime's own runner. It allows Fourier transforms more, because their zeros are
// differences of large sums.
const RELATIVE = 1e-3;

/** @param {string} name */
function absoluteToleranceOf(name) {
  if (name.startsWith('test_dft')) return 1e-3;
  return name.startsWith('test_stft') ? 1e-4 : 1e-5;
}

/** The types that onnxruntime-node can feed and fetch. Its binding aborts the process on some others. */
const TYPES = new Map([
  ...ALL_DTYPES.filter((dtype) => dtype !== 'bfloat16').map((dtype) => [DataType[dtype.toUpperCase()], dtype]),
  [DataType.FLOAT, 'float32'],
  [DataType.DOUBLE, 'float64'],
  [DataType.STRING, 'string'],
]);

/**
 * @typedef {object} NodeTest
 * @property {Uint8Array} model
 * @property {Record<string, Tensor>} feeds
 * @property {Record<string, Tensor>} expected
 * @property {number} absolute The absolute tolerance.
 * @property {(outputs: Record<string, Tensor>) => Record<string, Tensor>} [redrawn] See `redrawingOf`.
 */

/** @returns {string[]} */
export const listTests = () =>
  fs.existsSync(FOLDER)
    ? fs
        .readdirSync(FOLDER)
        .filter((name) => name.startsWith('test_'))
        .sort()
    : [];

/** @param {string} file */
function readTensor(file) {
  const proto = fromBinary(TensorProtoSchema, fs.readFileSync(file));
  const { dataType, dims, rawData, stringData } = proto;
  const [type, shape] = [TYPES.get(dataType), dims.map(Number)];
  if (type === 'string') {
    const strings = stringData.map((bytes) => Buffer.from(bytes).toString());
    return new Tensor(type, strings, shape);
  }
  // The elements are raw bytes or one of these lists. float16 is listed as its bits.
  const lists = [proto.floatData, proto.doubleData, proto.int32Data, proto.int64Data, proto.uint64Data];
  const listed = lists.find((list) => list.length > 0)?.map((x) => (isBig(type) ? x : Number(x)));
  return new Tensor(type, new (arrayTypeOf(type))(listed ?? new Uint8Array(rawData).buffer), shape);
}

/**
 * @param {string} name
 * @returns {NodeTest | undefined} Nothing if onnxruntime-node cannot carry its inputs and outputs.
 */
export function readTest(name) {
  const model = fs.readFileSync(path.join(FOLDER, name, 'model.onnx'));
  const { input, output } = fromBinary(ModelProtoSchema, model).graph;
  const isCarried = ({ type: { value } }) => value.case === 'tensorType' && TYPES.has(value.value.elemType);
  if (![...input, ...output].every(isCarried)) return undefined;
  const read = (values, prefix) =>
    Object.fromEntries(
      values.map((value, i) => [value.name, readTensor(path.join(FOLDER, name, `test_data_set_0/${prefix}_${i}.pb`))]),
    );
  const [feeds, expected] = [read(input, 'input'), read(output, 'output')];
  return { model, feeds, expected, absolute: absoluteToleranceOf(name), redrawn: redrawingOf(name, feeds, expected) };
}

/**
 * The same test, with a name of its own for each axis of each input, so that Sinter compiles a general program.
 * @param {NodeTest} test
 * @returns {NodeTest}
 */
export function withOpenAxes(test) {
  const proto = fromBinary(ModelProtoSchema, test.model);
  for (const { name, type } of proto.graph.input) {
    for (const [axis, size] of (type.value.value.shape?.dim ?? []).entries()) {
      size.value = { case: 'dimParam', value: `${name}_axis${axis}` };
    }
  }
  return { ...test, model: toBinary(ModelProtoSchema, proto) };
}

/** @param {number} found @param {number} wanted @param {number} absolute */
const isClose = (found, wanted, absolute) =>
  Number.isFinite(wanted)
    ? Math.abs(found - wanted) <= absolute + RELATIVE * Math.abs(wanted)
    : Object.is(found, wanted);

/** @param {Tensor} tensor */
function elementsOf({ type, data }) {
  // Where the engine has Float16Array, the binding uses it.
  return type === 'float16' ? decode(new Uint16Array(data.buffer, data.byteOffset, data.length), type) : data;
}

/**
 * @param {Record<string, Tensor>} outputs
 * @param {NodeTest} test
 * @returns {string | undefined} The first difference. Only floats have a tolerance.
 */
export function differenceOf(outputs, { expected, absolute, redrawn }) {
  for (const [name, tensor] of Object.entries(redrawn?.(outputs) ?? expected)) {
    const { type, dims } = outputs[name];
    if (type !== tensor.type || !sameShape(dims, tensor.dims)) {
      return `'${name}' is ${type}${show(dims)}, not ${tensor.type}${show(tensor.dims)}`;
    }
    const [found, wanted] = [outputs[name], tensor].map(elementsOf);
    const matches = type !== 'string' && isFloat(type) ? isClose : Object.is;
    const at = wanted.findIndex((element, i) => !matches(found[i], element, absolute));
    if (at >= 0) return `element ${at} of '${name}' is ${found[at]}, not ${wanted[at]}`;
  }
  return undefined;
}
