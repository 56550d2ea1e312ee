// Language and speech models of one layer and one head, in the standard operators that PyTorch's exporter writes.

import { floats, longs, model, node, noise, onHost } from './models.js';

const [VOCABULARY, WIDTH, MELS, FRAMES] = [50, 16, 4, 6];

const square = () => noise([WIDTH, WIDTH], { low: -0.5, high: 0.5 });
const cache = (length) => ({ type: 'float32', dims: ['batch_size', 1, length, WIDTH] });
const list = (length) => ({ type: 'int64', dims: ['batch_size', length] });

const projected = (from, weight, to) => [
  node('MatMul', [from, weight], `${to} flat`),
  node('Unsqueeze', [`${to} flat`, 'second'], to),
];

/** `${to}` is `x` plus what it attends to, and `weights` has the attention's matrix. */
const attention = (x, keys, values, to, weights, bias) => [
  node('Unsqueeze', [x, 'second'], `${to} queries`),
  node('Transpose', keys, `${to} keys`, { perm: [0, 1, 3, 2] }),
  node('MatMul', [`${to} queries`, `${to} keys`], `${to} scores`),
  ...(bias ? [node('Add', [`${to} scores`, bias], `${to} masked`)] : []),
  node('Softmax', `${to} ${bias ? 'masked' : 'scores'}`, weights),
  node('MatMul', [weights, values], `${to} heads`),
  node('Squeeze', [`${to} heads`, 'second'], `${to} mixed`),
  node('Add', [`${to} mixed`, x], to),
];

const weights = () => ({
  second: longs([1]),
  embeddings: noise([VOCABULARY, WIDTH]),
  toKeys: square(),
  toValues: square(),
  head: noise([WIDTH, VOCABULARY]),
});

/** It fits `DECODER_CONFIG`, and reads `position_ids` and the mask. */
export function plainDecoder({ hasHostNode = false } = {}) {
  const inputs = {
    input_ids: list('length'),
    attention_mask: list('total'),
    position_ids: list('length'),
    'past_key_values.0.key': cache('past'),
    'past_key_values.0.value': cache('past'),
  };
  const constants = { ...weights(), places: noise([64, WIDTH]), middle: longs([1, 2]), far: floats([50]) };
  const nodes = [
    node('Gather', ['embeddings', 'input_ids'], 'words'),
    node('Gather', ['places', 'position_ids'], 'where'),
    node('Add', ['words', 'where'], 'x'),
    node('Cast', 'attention_mask', 'kept', { to: 1 }),
    node('Mul', ['kept', 'far'], 'favour'),
    node('Unsqueeze', ['favour', 'middle'], 'bias'),
    ...projected('x', 'toKeys', 'k'),
    ...projected('x', 'toValues', 'v'),
    node('Concat', ['past_key_values.0.key', 'k'], 'present.0.key', { axis: 2 }),
    node('Concat', ['past_key_values.0.value', 'v'], 'present.0.value', { axis: 2 }),
    ...attention('x', 'present.0.key', 'present.0.value', 'y', 'weights', 'bias'),
    hasHostNode ? onHost('y', 'state') : node('Tanh', 'y', 'state'),
    node('MatMul', ['state', 'head'], 'logits'),
  ];
  return model({ inputs, constants, nodes, outputs: ['logits', 'present.0.key', 'present.0.value'] });
}

export const WHISPER_CONFIG = {
  model_type: 'whisper',
  is_encoder_decoder: true,
  vocab_size: VOCABULARY,
  d_model: WIDTH,
  encoder_layers: 1,
  decoder_layers: 1,
  encoder_attention_heads: 1,
  decoder_attention_heads: 1,
  max_source_positions: FRAMES / 2,
  median_filter_width: 1,
};

export const WHISPER_GENERATION = {
  decoder_start_token_id: 41,
  eos_token_id: 40,
  no_timestamps_token_id: 42,
  max_initial_timestamp_index: 2,
  begin_suppress_tokens: [3, 40],
  suppress_tokens: [41],
  alignment_heads: [[0, 0]],
};

export const speech = () => noise([1, MELS, FRAMES]);

export function whisperEncoder() {
  const nodes = [
    node('Transpose', 'input_features', 'frames', { perm: [0, 2, 1] }),
    node('MatMul', ['frames', 'toWidth'], 'x'),
    ...projected('x', 'toKeys', 'k'),
    ...attention('x', 'k', 'k', 'last_hidden_state', 'encoder_attentions.0'),
  ];
  return model({
    inputs: { input_features: { type: 'float32', dims: ['batch_size', MELS, FRAMES] } },
    constants: { second: longs([1]), toWidth: noise([MELS, WIDTH]), toKeys: square() },
    nodes,
    outputs: ['last_hidden_state', 'encoder_attentions.0'],
  });
}

/** A merged decoder: an If, whose branch for later tokens gives empty tensors for the encoder's keys and values. */
export function whisperDecoder() {
  const parts = ['decoder.key', 'decoder.value', 'encoder.key', 'encoder.value'];
  const [past, present] = ['past_key_values', 'present'].map((kind) => parts.map((part) => `${kind}.0.${part}`));
  const outputs = ['logits', ...present, 'cross_attentions.0'];
  const own = (name) => `${name} inside`;
  const branch = (caching, [keys, values], constants) => ({
    constants,
    outputs: outputs.map(own),
    nodes: [
      node('Gather', ['embeddings', 'input_ids'], 'x'),
      ...caching,
      ...attention('x', own(present[0]), own(present[1]), 'y', 'weights'),
      ...attention('y', keys, values, 'z', own('cross_attentions.0')),
      node('MatMul', ['z', 'head'], own('logits')),
    ],
  });
  const first = [
    ...projected('x', 'toKeys', own(present[0])),
    ...projected('x', 'toValues', own(present[1])),
    ...projected('encoder_hidden_states', 'toKeys', own(present[2])),
    ...projected('encoder_hidden_states', 'toValues', own(present[3])),
  ];
  const later = [
    ...projected('x', 'toKeys', 'k'),
    ...projected('x', 'toValues', 'v'),
    node('Concat', [past[0], 'k'], own(present[0]), { axis: 2 }),
    node('Concat', [past[1], 'v'], own(present[1]), { axis: 2 }),
  ];
  const empty = Object.fromEntries(present.slice(2).map((name) => [own(name), floats([], [0, 1, 1, WIDTH])]));
  const inputs = {
    input_ids: list('length'),
    encoder_hidden_states: { type: 'float32', dims: ['batch_size', 'frames', WIDTH] },
    ...Object.fromEntries(past.map((name, i) => [name, cache(i < 2 ? 'past' : 'heard')])),
    use_cache_branch: { type: 'bool', dims: [1] },
  };
  const branches = {
    else_branch: branch(first, present.slice(2).map(own), {}),
    then_branch: branch(later, past.slice(2), empty),
  };
  return model({ inputs, constants: weights(), nodes: [node('If', 'use_cache_branch', outputs, branches)], outputs });
}
