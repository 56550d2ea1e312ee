import { encode } from '@sinter/core';
import { TensorProto_DataType as Type } from 'onnx-buf';
import { type DecoderGraph, EPSILON, layerName } from './decoder-graph.js';

const LOWEST = { float16: -65_504, float32: -3.4028234663852886e38 };

/** The design `plain`: Hugging Face's Llama with eager attention, operator by operator. */
export function writePlainDecoder(g: DecoderGraph): void {
  const { layers, heads, kvHeads, headDim } = g.decoder.architecture;
  const widen = (x: string): string => g.node('Cast', [x], { to: Type.FLOAT });
  const narrow = (x: string): string => g.node('Cast', [x], { to: g.type });
  const unsqueeze = (x: string, ...axes: number[]): string => g.node('Unsqueeze', [x, g.longs(...axes)]);
  const swapHeads = (x: string): string => g.node('Transpose', [x], { perm: [0, 2, 1, 3] });

  function norm(x: string, name: string): string {
    const wide = widen(x);
    const square = g.node('ReduceMean', [g.node('Pow', [wide, g.scalar(2)])], { axes: [-1] });
    const inverse = g.node('Div', [g.scalar(1), g.node('Sqrt', [g.node('Add', [square, g.scalar(EPSILON)])])]);
    return g.node('Mul', [g.gain(name), narrow(g.node('Mul', [wide, inverse]))]);
  }

  /** [batch, 1, queries, keys]: 0 where a query may attend. */
  function maskOf(): string {
    const [zero, one] = [0, 1].map((value) => g.constant(Type.INT64, [], encode([value], 'int64')));
    const total = g.sizeOf('attention_mask', 1);
    const queries = g.node('Range', [g.node('Sub', [total, g.sizeOf('input_ids', 1)]), total, one]);
    const causal = g.node('LessOrEqual', [g.node('Range', [zero, total, one]), unsqueeze(queries, 1)]);
    const real = unsqueeze(g.node('Cast', ['attention_mask'], { to: Type.BOOL }), 1, 2);
    return g.node('Where', [g.node('And', [causal, real]), g.number(0), g.number(LOWEST[g.dtype])]);
  }

  const positions = g.input('position_ids', Type.INT64, ['batch_size', 'sequence_length']);
  const [cos, sin] = g.rotaryTables().map((table) => {
    const rows = g.node('Gather', [table, positions]);
    return unsqueeze(g.node('Concat', [rows, rows], { axis: -1 }), 1);
  });
  const mask = maskOf();

  function rotated(x: string): string {
    const half = (start: number): string =>
      g.node('Slice', [x, g.longs(start), g.longs(start + headDim / 2), g.longs(3)]);
    const swapped = g.node('Concat', [g.node('Neg', [half(headDim / 2)]), half(0)], { axis: -1 });
    return g.node('Add', [g.node('Mul', [x, cos]), g.node('Mul', [swapped, sin])]);
  }

  function forEachHead(x: string): string {
    const copies = g.node('Expand', [unsqueeze(x, 2), g.longs(1, 1, heads / kvHeads, 1, 1)]);
    return g.node('Reshape', [copies, g.longs(0, heads, -1, headDim)]);
  }

  function attention(x: string, layer: number): string {
    const [q, k, v] = g.projections(x, layer).map((y) => swapHeads(g.node('Reshape', [y, g.longs(0, 0, -1, headDim)])));
    const fresh = [rotated(k), v];
    const grown = g.past(layer).map((past, i) => g.node('Concat', [past, fresh[i]], { axis: -2 }));
    const [keys, values] = g.present(layer, grown).map(forEachHead);
    const scores = g.node('MatMul', [rotated(q), g.node('Transpose', [keys], { perm: [0, 1, 3, 2] })]);
    const masked = g.node('Add', [g.node('Mul', [scores, g.number(headDim ** -0.5)]), mask]);
    const mixed = g.node('MatMul', [narrow(g.node('Softmax', [widen(masked)], { axis: -1 })), values]);
    return g.attentionOutput(g.node('Reshape', [swapHeads(mixed), g.longs(0, 0, -1)]), layer);
  }

  let x = g.embedded();
  for (let layer = 0; layer < layers; layer++) {
    x = g.node('Add', [x, attention(norm(x, `${layerName(layer)}.input_layernorm`), layer)]);
    x = g.node('Add', [x, g.mlp(norm(x, `${layerName(layer)}.post_attention_layernorm`), layer)]);
  }
  g.logits(norm(x, 'model.norm'));
}
