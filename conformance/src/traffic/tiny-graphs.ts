// For the reference device: a few nodes with each real graph's inputs and its kind of changing size.

import { TensorProto_DataType as Type } from 'onnx-buf';
import type { GraphName } from '../assets/graphs.js';
import { noise } from '../benchmarks/noise.js';
import { GraphBuilder } from '../models/graph-builder.js';
import { TINY_VOCABULARY } from './subjects/feeds.js';

const WIDTH = 8;

type Projection = (graph: GraphBuilder, x: string) => string;

const plain: Projection = (graph, x) => graph.node('MatMul', [x, graph.weight([WIDTH, WIDTH], 0.6)]);

const quantised: Projection = (graph, x) => {
  const [levels, scale, zero] = graph.nodeOfSeveral('DynamicQuantizeLinear', [x], 3);
  const weight = graph.constant(Type.INT8, [WIDTH, WIDTH], new Int8Array(noise(WIDTH ** 2, 1, 0, 60)));
  const sums = graph.node('Cast', [graph.node('MatMulInteger', [levels, weight, zero])], { to: Type.FLOAT });
  return graph.node('Mul', [sums, graph.node('Mul', [scale, graph.scalar(0.01)])]);
};

/** One head of masked attention. */
function encoder(project: Projection): Uint8Array {
  const graph = new GraphBuilder();
  const [ids, mask, types] = ['input_ids', 'attention_mask', 'token_type_ids'].map((name) =>
    graph.input(name, Type.INT64, ['batch', 'length']),
  );
  const embedded = [ids, types].map((indices) =>
    graph.node('Gather', [graph.weight([TINY_VOCABULARY, WIDTH], 1), indices]),
  );
  const x = graph.node('Add', embedded);
  const scores = graph.node('MatMul', [project(graph, x), graph.node('Transpose', [x], { perm: [0, 2, 1] })]);
  const visible = graph.node('Cast', [graph.node('Unsqueeze', [mask, graph.longs(1)])], { to: Type.BOOL });
  const shares = graph.node('Softmax', [graph.node('Where', [visible, scores, graph.scalar(-1e4)])]);
  return graph.encode(graph.node('MatMul', [shares, x]));
}

/** A strided convolution, resized to the image. */
function segmenter(): Uint8Array {
  const graph = new GraphBuilder();
  const x = graph.input('x', Type.FLOAT, [1, 3, 'height', 'width']);
  const scores = graph.node('Conv', [x, graph.weight([2, 3, 3, 3], 0.3)], { strides: [4, 4], pads: [1, 1, 1, 1] });
  const sizes = graph.node('Concat', [graph.longs(1, 2), graph.node('Shape', [x], { start: 2 })], { axis: 0 });
  return graph.encode(graph.node('Resize', [scores, '', '', sizes], { mode: 'linear' }));
}

/** A tone whose length is the sum of the phonemes' durations. */
function voice(): Uint8Array {
  const graph = new GraphBuilder();
  const ids = graph.input('input', Type.INT64, [1, 'length']);
  const length = graph.node('Cast', [graph.input('input_lengths', Type.INT64, [1])], { to: Type.FLOAT });
  const pace = graph.node('Gather', [graph.input('scales', Type.FLOAT, [3]), graph.longs(1)]);
  const durations = graph.node('Exp', [graph.node('Gather', [graph.weight([TINY_VOCABULARY], 1), ids])]);
  const frames = graph.node('ReduceSum', [graph.node('Ceil', [graph.node('Mul', [durations, pace])])], { keepdims: 0 });
  const moments = graph.node('Range', [graph.scalar(0), frames, graph.scalar(1)]);
  return graph.encode(graph.node('Sin', [graph.node('Div', [moments, length])]));
}

export const TINY_GRAPHS: Readonly<Record<GraphName, () => Uint8Array>> = {
  minilm: () => encoder(plain),
  'minilm-q8': () => encoder(quantised),
  segmentation: segmenter,
  piper: voice,
};
