// Lets a real ONNX graph travel without its weights, to a host that takes only small files.

import { fromBinary, toBinary } from '@bufbuild/protobuf';
import { bytesOf } from '@sinter/core';
import { ModelProtoSchema, type TensorProto, TensorProto_DataType as Type } from 'onnx-buf';
import { noise } from '../benchmarks/noise.js';

const MIN_STRIPPED_ELEMENTS = 2048;

/** A stripped initializer's description: this word, its mean and its standard deviation. */
const MARK = 'stripped';

interface Format {
  read(bytes: ArrayBuffer): ArrayLike<number>;
  write(values: Float32Array): Uint8Array;
}

const roundedInto = (low: number, high: number) => (x: number) => Math.min(high, Math.max(low, Math.round(x)));

const FORMATS: Readonly<Record<number, Format | undefined>> = {
  [Type.FLOAT]: { read: (bytes) => new Float32Array(bytes), write: bytesOf },
  [Type.INT8]: {
    read: (bytes) => new Int8Array(bytes),
    write: (values) => bytesOf(new Int8Array(values.map(roundedInto(-127, 127)))),
  },
  [Type.UINT8]: {
    read: (bytes) => new Uint8Array(bytes),
    write: (values) => new Uint8Array(values.map(roundedInto(0, 255))),
  },
};

const elementsOf = ({ dims }: TensorProto): number => dims.reduce((count, size) => count * Number(size), 1);

function momentsOf(values: ArrayLike<number>): [mean: number, deviation: number] {
  let [sum, squares] = [0, 0];
  for (let i = 0; i < values.length; i++) {
    sum += values[i];
    squares += values[i] ** 2;
  }
  const mean = sum / values.length;
  return [mean, Math.sqrt(Math.max(0, squares / values.length - mean ** 2))];
}

function edited(file: Uint8Array, edit: (initializer: TensorProto, format: Format, index: number) => void): Uint8Array {
  const model = fromBinary(ModelProtoSchema, file);
  for (const [index, initializer] of (model.graph?.initializer ?? []).entries()) {
    const format = FORMATS[initializer.dataType];
    if (format) edit(initializer, format, index);
  }
  return toBinary(ModelProtoSchema, model);
}

/** Replaces each large initializer's elements by their mean and deviation, unless `keep` matches its name. */
export const stripped = (file: Uint8Array, keep?: RegExp): Uint8Array =>
  edited(file, (initializer, format) => {
    const { name, rawData } = initializer;
    if (rawData.length === 0 || elementsOf(initializer) < MIN_STRIPPED_ELEMENTS || keep?.test(name)) return;
    initializer.docString = [MARK, ...momentsOf(format.read(new Uint8Array(rawData).buffer))].join(' ');
    initializer.rawData = new Uint8Array();
  });

/** Fills each stripped initializer with seeded noise of its mean and deviation. */
export const refilled = (file: Uint8Array): Uint8Array =>
  edited(file, (initializer, format, index) => {
    const [mark, mean, deviation] = initializer.docString.split(' ');
    if (mark !== MARK) return;
    const values = noise(elementsOf(initializer), index + 1, Number(mean), Math.sqrt(3) * Number(deviation));
    initializer.rawData = format.write(values) as Uint8Array<ArrayBuffer>;
    initializer.docString = '';
  });
