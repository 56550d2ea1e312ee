import { floats, longs, model, node, noise, tensor } from './models.js';

const [VOCABULARY, WIDTH, HEADS, GROUPS, DEPTH] = [50, 32, 2, 1, 16];

export const DECODER_CONFIG = {
  model_type: 'llama',
  vocab_size: VOCABULARY,
  hidden_size: WIDTH,
  num_hidden_layers: 1,
  num_attention_heads: HEADS,
  num_key_value_heads: GROUPS,
};

/** A language model of one layer, made of the operators that ONNX Runtime's model builder writes. */
export function decoder() {
  const cache = { type: 'float32', dims: ['batch_size', GROUPS, 'past', DEPTH] };
  const inputs = {
    input_ids: { type: 'int64', dims: ['batch_size', 'length'] },
    attention_mask: { type: 'int64', dims: ['batch_size', 'total'] },
    'past_key_values.0.key': cache,
    'past_key_values.0.value': cache,
  };
  const packed = (HEADS + 2 * GROUPS) * DEPTH;
  const constants = {
    embeddings: noise([VOCABULARY, WIDTH]),
    gain: noise([WIDTH], { low: 0.5, high: 1.5 }),
    projection: noise([packed, WIDTH / 16, 8], { low: 0, high: 256, type: 'uint8' }),
    steps: floats(new Array((packed * WIDTH) / 16).fill(0.04)),
    cos: noise([64, DEPTH / 2]),
    sin: noise([64, DEPTH / 2]),
    head: noise([WIDTH, VOCABULARY]),
    axes: longs([1]),
    one: tensor('int64', [1], []),
  };
  const past = ['past_key_values.0.key', 'past_key_values.0.value'];
  const present = ['present.0.key', 'present.0.value'];
  const nodes = [
    node('ReduceSum', ['attention_mask', 'axes'], 'lengths'),
    node('Sub', ['lengths', 'one'], 'last'),
    node('Cast', 'last', 'lastKeys', { to: 6 }),
    node('Shape', 'attention_mask', 'sizes'),
    node('Gather', ['sizes', 'one'], 'size'),
    node('Cast', 'size', 'total', { to: 6 }),
    node('Gather', ['embeddings', 'input_ids'], 'x'),
    node('SimplifiedLayerNormalization', ['x', 'gain'], 'normed'),
    node('MatMulNBits@com.microsoft', ['normed', 'projection', 'steps'], 'qkv', {
      K: WIDTH,
      N: packed,
      block_size: 16,
    }),
    node(
      'GroupQueryAttention@com.microsoft',
      ['qkv', '', '', ...past, 'lastKeys', 'total', 'cos', 'sin'],
      ['mixed', ...present],
      {
        num_heads: HEADS,
        kv_num_heads: GROUPS,
        do_rotary: 1,
      },
    ),
    node('SkipSimplifiedLayerNormalization@com.microsoft', ['mixed', 'x', 'gain'], 'state'),
    node('MatMul', ['state', 'head'], 'logits'),
  ];
  return model({ inputs, constants, nodes, outputs: ['logits', ...present] });
}
