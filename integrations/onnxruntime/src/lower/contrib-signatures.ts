// ONNX Runtime adds inputs and attributes to its own operators without a new version, so a version says nothing of them.

import type { OrtNode } from '@sinter/native';

/** What a rule understands of an operator: it computes with each of these, refuses it, or knows that it has no effect. */
interface Signature {
  readonly inputs: number;
  readonly outputs: number;
  readonly attributes: readonly string[];
}

const signature = (inputs: number, outputs: number, ...attributes: string[]): Signature => ({
  inputs,
  outputs,
  attributes,
});

const MASKED_ATTENTION = ['mask_filter_value', 'num_heads', 'scale', 'unidirectional'];

const MIXTURE = [
  ...['k', 'normalize_routing_weights', 'use_sparse_mixer'],
  ...['activation_type', 'activation_alpha', 'activation_beta', 'swiglu_fusion', 'swiglu_limit'],
];

/** By the keys of `RULES`. */
export const CONTRIB_SIGNATURES: ReadonlyMap<string, Signature> = new Map([
  ['SimplifiedLayerNormalization', signature(2, 2, 'axis', 'epsilon', 'stash_type')],
  ...Object.entries({
    Attention: signature(
      6,
      2,
      ...MASKED_ATTENTION,
      'do_rotary',
      'past_present_share_buffer',
      'qkv_hidden_sizes',
      'rotary_embedding_dim',
    ),
    BiasGelu: signature(2, 1),
    CausalConvWithState: signature(4, 2, 'activation', 'channels_last', 'dilation', 'ndim', 'state_window'),
    DequantizeLinear: signature(3, 1, 'axis'),
    DynamicQuantizeLSTM: signature(
      12,
      3,
      ...['activations', 'activation_alpha', 'activation_beta'],
      ...['clip', 'direction', 'hidden_size', 'input_forget'],
    ),
    DynamicQuantizeMatMul: signature(5, 1),
    EmbedLayerNormalization: signature(9, 3, 'epsilon', 'mask_index_type'),
    FastGelu: signature(2, 1),
    FusedMatMul: signature(2, 1, 'alpha', 'transA', 'transB', 'transBatchA', 'transBatchB'),
    GatherBlockQuantized: signature(4, 1, 'bits', 'block_size', 'gather_axis', 'quantize_axis'),
    Gelu: signature(1, 1),
    GroupQueryAttention: signature(
      16,
      3,
      ...[
        'causal',
        'kv_num_heads',
        'local_window_size',
        'num_heads',
        'qk_output',
        'scale',
        'smooth_softmax',
        'softcap',
      ],
      ...['do_rotary', 'rotary_interleaved'],
      ...['k_quant_type', 'kv_cache_bit_width', 'sliding_window_cache', 'v_quant_type'],
      'qk_norm_epsilon',
    ),
    LinearAttention: signature(
      6,
      2,
      'chunk_size',
      'kv_num_heads',
      'q_num_heads',
      'scale',
      'state_window',
      'update_rule',
    ),
    MatMulBnb4: signature(3, 1, 'K', 'N', 'block_size', 'quant_type', 'training_mode', 'transB'),
    MatMulIntegerToFloat: signature(7, 1),
    MatMulNBits: signature(6, 1, 'K', 'N', 'accuracy_level', 'bits', 'block_size', 'weight_prepacked'),
    MoE: signature(8, 1, ...MIXTURE),
    MultiHeadAttention: signature(8, 3, ...MASKED_ATTENTION),
    QGemm: signature(9, 1, 'alpha', 'transA', 'transB'),
    QLinearAdd: signature(8, 1),
    QLinearConcat: signature(Infinity, 1, 'axis'),
    QLinearGlobalAveragePool: signature(5, 1, 'channels_last'),
    QLinearLeakyRelu: signature(5, 1, 'alpha'),
    QLinearMul: signature(8, 1),
    QLinearSigmoid: signature(5, 1),
    QMoE: signature(15, 1, ...MIXTURE, 'block_size', 'expert_weight_bits', 'quant_type', 'weights_prepacked'),
    QuantizeLinear: signature(3, 1, 'axis'),
    QuickGelu: signature(1, 1, 'alpha'),
    RotaryEmbedding: signature(4, 1, 'interleaved', 'is_packed_batching', 'num_heads', 'rotary_embedding_dim', 'scale'),
    SkipLayerNormalization: signature(5, 4, 'epsilon'),
    SkipSimplifiedLayerNormalization: signature(4, 4, 'epsilon'),
  }).map(([op, known]) => [`com.microsoft.${op}`, known] as const),
]);

/** Why a node of the operator `name` must be left to the CPU provider, if it has anything beyond its signature. */
export function refuseUnknown(name: string, node: OrtNode): string | false {
  const known = CONTRIB_SIGNATURES.get(name);
  if (!known) return false;
  for (const side of ['input', 'output'] as const) {
    const index = node[`${side}s`].findIndex((value, i) => value !== '' && i >= known[`${side}s`]);
    if (index >= 0) return `Sinter does not know its ${side} ${index + 1}`;
  }
  const attribute = node.attributes.find(([key]) => !known.attributes.includes(key));
  return attribute !== undefined && `Sinter does not know its attribute '${attribute[0]}'`;
}
