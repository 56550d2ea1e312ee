import { TensorProto_DataType as Type } from 'onnx-buf';
import { type DecoderGraph, EPSILON, layerName, qkvNames } from './decoder-graph.js';

/** The designs `llama` and `qwen3`, which are made of ONNX Runtime's fused operators. */
export function writeFusedDecoder(g: DecoderGraph): void {
  const { architecture, design } = g.decoder;
  const { layers, width, heads, kvHeads, headDim } = architecture;
  const epsilon = { float: EPSILON };

  const norm = (x: string, gain: string): string =>
    g.node('SimplifiedLayerNormalization', [x, gain], { epsilon, axis: -1, stash_type: 1 });

  function addAndNorm(residual: string, y: string, name: string): string[] {
    const op = 'com.microsoft:SkipSimplifiedLayerNormalization';
    return g.nodeOfSeveral(op, [residual, y, g.gain(name)], [true, false, false, true], { epsilon }).filter(Boolean);
  }

  function normOfHeads(x: string, name: string, count: number): string {
    const normed = norm(g.node('Reshape', [x, g.longs(0, -1, headDim)]), g.gain(name, headDim));
    return g.node('Reshape', [normed, g.longs(0, -1, count * headDim)]);
  }

  function qkv(x: string, layer: number): string[] {
    if (design === 'llama') return [g.linear(x, qkvNames(layer), width, (heads + 2 * kvHeads) * headDim), '', ''];
    const [q, k, v] = g.projections(x, layer);
    const stem = `${layerName(layer)}.self_attn`;
    return [normOfHeads(q, `${stem}.q_norm`, heads), normOfHeads(k, `${stem}.k_norm`, kvHeads), v];
  }

  const keys = g.node('ReduceSum', ['attention_mask', g.longs(1)]);
  const lengths = [g.node('Sub', [keys, g.longs(1)]), g.sizeOf('attention_mask', 1)].map((length) =>
    g.node('Cast', [length], { to: Type.INT32 }),
  );
  const tables = g.rotaryTables();
  let residual = g.embedded();
  let x = norm(residual, g.gain(`${layerName(0)}.input_layernorm`));
  for (let layer = 0; layer < layers; layer++) {
    const operands = [...qkv(x, layer), ...g.past(layer), ...lengths, ...tables];
    const attributes = { num_heads: heads, kv_num_heads: kvHeads, do_rotary: 1 };
    const [mixed, ...present] = g.nodeOfSeveral('com.microsoft:GroupQueryAttention', operands, 3, attributes);
    g.present(layer, present);
    const next = layer + 1 < layers ? `${layerName(layer + 1)}.input_layernorm` : 'model.norm';
    [x, residual] = addAndNorm(
      residual,
      g.attentionOutput(mixed, layer),
      `${layerName(layer)}.post_attention_layernorm`,
    );
    [x, residual] = addAndNorm(residual, g.mlp(x, layer), next);
  }
  g.logits(x);
}
