import { fromBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema, TensorProto_DataType as Type } from 'onnx-buf';
import { expect, test } from 'vitest';
import { noise } from '../benchmarks/noise.js';
import { GraphBuilder } from '../models/graph-builder.js';
import { refilled, stripped } from './stripping.js';

const SIZE = 20_000;

const elementsIn = (file) =>
  fromBinary(ModelProtoSchema, file).graph.initializer.map(
    ({ dataType, rawData }) => new (dataType === Type.INT8 ? Int8Array : Float32Array)(new Uint8Array(rawData).buffer),
  );

const meanOf = (values) => values.reduce((sum, x) => sum + x, 0) / values.length;
const spreadOf = (values, mean = meanOf(values)) => Math.sqrt(meanOf(Array.from(values, (x) => (x - mean) ** 2)));

test('large weights come back as noise of their mean and deviation, and the rest as they were', () => {
  const graph = new GraphBuilder();
  graph.constant(Type.FLOAT, [SIZE], noise(SIZE, 50, 3, 0.5));
  graph.constant(Type.INT8, [SIZE], new Int8Array(noise(SIZE, 51, -20, 60)));
  const kept = graph.weight([SIZE], 1);
  const file = graph.encode(graph.weight([8], 1));
  const light = stripped(file, new RegExp(kept));
  expect(elementsIn(light).map(({ length }) => length)).toEqual([0, 0, SIZE, 8]);

  const [before, after] = [file, refilled(light)].map(elementsIn);
  expect(after.slice(2)).toEqual(before.slice(2));
  for (const i of [0, 1]) {
    expect(after[i].subarray(0, 8)).not.toEqual(before[i].subarray(0, 8));
    expect(meanOf(after[i]) / meanOf(before[i])).toBeCloseTo(1, 1);
    expect(spreadOf(after[i]) / spreadOf(before[i])).toBeCloseTo(1, 1);
  }
});
