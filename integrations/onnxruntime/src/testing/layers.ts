// Transformers of several layers, written as exporters write them.

import { floats, longs, model, node, noise, tensor } from './models.js';

const [VOCABULARY, HEADS, DEPTH] = [20, 2, 16];
const WIDTH = HEADS * DEPTH;

const scalar = (value) => tensor('int64', [value], []);
const weight = (...dims) => noise(dims, { low: -0.3, high: 0.3 });

/** `at` names a value of the layer. The size of the batch is read from the mask, whose length keeps changing. */
function plainAttention(at) {
  return [
    node('Shape', at('x'), at('sizes')),
    node('Slice', [at('sizes'), 'first', 'second'], at('length')),
    node('Concat', ['batch', at('length'), 'heads'], at('split'), { axis: 0 }),
    ...['q', 'k', 'v'].flatMap((part) => [
      node('Reshape', [at(part), at('split')], at(`${part}4`)),
      node('Transpose', at(`${part}4`), at(`${part}h`), { perm: [0, 2, 1, 3] }),
    ]),
    node('Concat', [at('past_key'), at('kh')], at('present_key'), { axis: 2 }),
    node('Concat', [at('past_value'), at('vh')], at('present_value'), { axis: 2 }),
    node('Transpose', at('present_key'), at('keys'), { perm: [0, 1, 3, 2] }),
    node('MatMul', [at('qh'), at('keys')], at('products')),
    node('Mul', [at('products'), at('scale')], at('scaled')),
    node('Mul', [at('scaled'), at('gains')], at('gained')),
    node('Add', [at('gained'), 'bias'], at('scores')),
    node('Softmax', at('scores'), at('weights')),
    node('MatMul', [at('weights'), at('present_value')], at('mixed4')),
    node('Transpose', at('mixed4'), at('rows'), { perm: [0, 2, 1, 3] }),
    node('Reshape', [at('rows'), at('sizes')], at('mixed')),
  ];
}

const groupedAttention = (at) => [
  node(
    'GroupQueryAttention@com.microsoft',
    [...['q', 'k', 'v', 'past_key', 'past_value'].map(at), 'lastKeys', 'total32', 'cos', 'sin'],
    ['mixed', 'present_key', 'present_value'].map(at),
    { num_heads: HEADS, kv_num_heads: HEADS, do_rotary: 1 },
  ),
];

const PLAIN_MASK = [
  node('Slice', ['extent', 'start', 'first'], 'batch'),
  node('Shape', 'ids', 'fresh'),
  node('Gather', ['fresh', 'one'], 'count'),
  node('Sub', ['total', 'count'], 'before'),
  node('Range', ['zero', 'total', 'one'], 'columns'),
  node('Range', ['before', 'total', 'one'], 'places'),
  node('Unsqueeze', ['places', 'first'], 'limits'),
  node('LessOrEqual', ['columns', 'limits'], 'causal'),
  node('Cast', 'mask', 'kept', { to: 9 }),
  node('Unsqueeze', ['kept', 'middle'], 'kept4'),
  node('And', ['causal', 'kept4'], 'visible'),
  node('Where', ['visible', 'nought', 'lowest'], 'bias'),
];

const GROUPED_MASK = [
  node('ReduceSum', ['mask', 'first'], 'lengths'),
  node('Sub', ['lengths', 'one'], 'last'),
  node('Cast', 'last', 'lastKeys', { to: 6 }),
  node('Cast', 'total', 'total32', { to: 6 }),
];

/**
 * A decoder from `ids`, `mask` and each layer's cache to `logits`, `total` and the new caches. `layers` has what sets
 * each layer apart, if anything does. With `merged` it is both branches of an If, as Optimum's decoders are.
 */
export function layeredDecoder(layers, { grouped = false, merged = false } = {}) {
  const inputs = { ids: { type: 'int64', dims: ['batch', 'length'] }, mask: { type: 'int64', dims: ['batch', 'all'] } };
  const constants = {
    ...{ zero: scalar(0), one: scalar(1), nought: floats([0], []), lowest: floats([-1e4], []) },
    ...{
      start: longs([0]),
      first: longs([1]),
      second: longs([2]),
      middle: longs([1, 2]),
      heads: longs([HEADS, DEPTH]),
    },
    ...{ cos: noise([64, DEPTH / 2]), sin: noise([64, DEPTH / 2]) },
    ...{ table: noise([VOCABULARY, WIDTH]), head: weight(WIDTH, VOCABULARY) },
  };
  const nodes = [node('Shape', 'mask', 'extent'), node('Gather', ['extent', 'one'], 'total')];
  nodes.push(...(grouped ? GROUPED_MASK : PLAIN_MASK), node('Gather', ['table', 'ids'], 'x.0'));
  const outputs = ['logits', 'total'];
  for (const [index, layer] of layers.entries()) {
    const at = (name) => `${name}.${index}`;
    for (const part of ['key', 'value']) {
      inputs[at(`past_${part}`)] = { type: 'float32', dims: ['batch', HEADS, 'past', DEPTH] };
      outputs.push(at(`present_${part}`));
    }
    for (const part of ['q', 'k', 'v', 'o', 'f']) constants[at(`w${part}`)] = weight(WIDTH, WIDTH);
    constants[at('scale')] = floats([layer.scale ?? 0.25], []);
    constants[at('gains')] = noise([HEADS, 1, 1]);
    nodes.push(
      ...['q', 'k', 'v'].map((part) => node('MatMul', [at('x'), at(`w${part}`)], at(part))),
      ...(grouped ? groupedAttention : plainAttention)(at),
      node('MatMul', [at('mixed'), at('wo')], at('o')),
      node('Add', [at('x'), at('o')], at('sum')),
      node('Tanh', at('sum'), at('bounded')),
      node('MatMul', [at('bounded'), at('wf')], `x.${index + 1}`),
    );
  }
  nodes.push(node('MatMul', [`x.${layers.length}`, 'head'], 'logits'));
  if (!merged) return model({ inputs, constants, nodes, outputs });

  const made = new Set(nodes.flatMap(({ output }) => output));
  const branch = (prefix) => {
    const renamed = (names) => names.map((name) => (made.has(name) ? prefix + name : name));
    const copy = (old) => ({ ...old, name: prefix + old.name, input: renamed(old.input), output: renamed(old.output) });
    return { nodes: nodes.map(copy), outputs: renamed(outputs) };
  };
  const choice = node('If', 'cached', outputs, { then_branch: branch('then/'), else_branch: branch('else/') });
  return model({ inputs: { ...inputs, cached: { type: 'bool', dims: [1] } }, constants, nodes: [choice], outputs });
}

/** Feeds for `length` new tokens after `past` others. */
export function layeredFeeds(layers, past, length = 1, batch = 1) {
  const caches = layers.flatMap((_, index) =>
    ['key', 'value'].map((part) => [`past_${part}.${index}`, noise([batch, HEADS, past, DEPTH])]),
  );
  return {
    ...Object.fromEntries(caches),
    ids: noise([batch, length], { low: 0, high: VOCABULARY, type: 'int64' }),
    mask: longs(new Array(batch * (past + length)).fill(1), [batch, past + length]),
    cached: tensor('bool', [Number(past > 0)]),
  };
}
