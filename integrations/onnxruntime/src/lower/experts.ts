// com.microsoft's MoE and QMoE.

import {
  add,
  chooseExperts,
  clamp,
  type Dims,
  dequantizeBlocks,
  dim,
  div,
  type ExpertLayer,
  equalDims,
  geluTanh,
  invalid,
  minimum,
  mixExperts,
  mul,
  narrow,
  type Routes,
  relu,
  reshape,
  type Shape,
  show,
  sigmoid,
  silu,
  sizeOf,
  softmax,
  sum,
  unpackBits,
  type Value,
  widen,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules, UnclaimedNode } from './node.js';

const ACTIVATIONS = new Map<string, (x: Value) => Value>([
  ['relu', relu],
  ['gelu', geluTanh],
  ['silu', silu],
  ['identity', (x) => x],
]);

/** What the two operators do differently. */
interface Form {
  /** For fc1, fc2 and fc3, the inputs that hold the weights and the bias. */
  readonly weights: readonly number[];
  readonly biases: readonly number[];
  /** The weights of one of those, as floats of `shape`. */
  floats(node: LoweredNode, layer: number, shape: Shape): Value;
  routes(node: LoweredNode, logits: Value): Routes;
}

function expect(name: string, x: Value, ...shapes: Dims[]): Value {
  if (!shapes.some((dims) => equalDims(x.dims, dims)))
    invalid('experts', `${name} must be ${show(shapes[0])}, not ${show(x.dims)}`);
  return x;
}

/** Older models declare the last two axes the other way round, with the same bytes. */
function matrices(
  node: LoweredNode,
  layer: number,
  input: number,
  [experts, rows, depth]: Shape,
  perByte: number,
): Value {
  const shape = [experts, rows, depth / perByte];
  return reshape(
    expect(`fc${layer + 1}'s weights`, node.inputs[input], shape, [experts, depth, rows / perByte]),
    shape,
  );
}

const perByteOf = (node: LoweredNode): number => 8 / node.number('expert_weight_bits', 4);

function routesOf(
  node: LoweredNode,
  logits: Value,
  weights: Value,
  normalised = node.flag('normalize_routing_weights'),
): Routes {
  const routes = chooseExperts(logits, weights, node.number('k', 1));
  return normalised ? { ...routes, weights: div(routes.weights, sum(routes.weights, [1], true)) } : routes;
}

const PLAIN: Form = {
  weights: [2, 4, 6],
  biases: [3, 5, 7],
  floats: (node, layer, shape) => matrices(node, layer, PLAIN.weights[layer], shape, 1),
  routes: (node, logits) => routesOf(node, logits, softmax(logits)),
};

function quantizedWeights(node: LoweredNode, layer: number, shape: Shape): Value {
  const [[experts, rows, depth], name, perByte] = [shape, `fc${layer + 1}`, perByteOf(node)];
  const given = node.optional(3 + 3 * layer) ?? invalid('experts', `${name} has no scales`);
  const blockSize = given.rank === 3 ? node.number('block_size') || depth / given.shape[2] : depth;
  if (depth % blockSize !== 0) invalid('experts', `${name}'s ${depth} inputs are not whole blocks of ${blockSize}`);
  const byBlock = [experts, rows, depth / blockSize];
  const scales = reshape(expect(`${name}'s scales`, given, given.rank === 3 ? byBlock : [experts, rows]), byBlock);
  // Zero points are packed along their last axis, which is that of the rows if there are no blocks.
  const zerosOf = (packed: Value): Value => {
    const dims = packed.rank === 2 && depth === blockSize ? [experts, rows] : byBlock;
    const length = dims[dims.length - 1];
    expect(`${name}'s zero points`, packed, dims.with(-1, Math.ceil(length / perByte)));
    return reshape(narrow(unpackBits(packed, 8 / perByte), -1, 0, length), byBlock);
  };
  const [packed, zeros] = [matrices(node, layer, QUANTIZED.weights[layer], shape, perByte), node.optional(11 + layer)];
  return dequantizeBlocks({ packed, scales, zeros: zeros && zerosOf(zeros), bits: 8 / perByte, blockSize });
}

const QUANTIZED: Form = {
  weights: [2, 5, 8],
  biases: [4, 7, 10],
  floats: quantizedWeights,
  routes(node, logits) {
    const weights = node.optional(14);
    if (weights) return routesOf(node, logits, widen(expect('router_weights', weights, logits.dims)));
    // The CPU provider normalises these whatever `normalize_routing_weights` says.
    return routesOf(node, logits, softmax(logits), true);
  },
};

/** With a second layer before it, any activation is a gate. */
function activate(node: LoweredNode, [first, second]: readonly Value[]): Value {
  const plain = ACTIVATIONS.get(node.text('activation_type', 'relu'));
  if (plain) return second ? mul(plain(first), second) : plain(first);
  const half = dim.floorDiv(first.dims[2], 2);
  const isInterleaved = node.number('swiglu_fusion') === 1;
  const part = (i: number): Value =>
    isInterleaved ? narrow(first, 2, i, half, 2) : narrow(first, 2, dim.mul(i, half), half);
  const limit = node.number('swiglu_limit', Infinity);
  const [gate, linear] = [minimum(second ? first : part(0), limit), clamp(second ?? part(1), -limit, limit)];
  return mul(
    mul(gate, sigmoid(mul(gate, node.number('activation_alpha', 1)))),
    add(linear, node.number('activation_beta', 0)),
  );
}

function lower(node: LoweredNode, form: Form): Value {
  const [input, logits] = node.inputs;
  const [given, isGated] = [node.inputs[form.weights[1]], Boolean(node.optional(form.weights[2]))];
  if (![2, 3].includes(input.rank) || given.rank !== 3)
    invalid('experts', "the input needs two or three axes, and fc2's weights three");
  const [width, total] = [dim.pin(input.dims[input.rank - 1]), given.shape[0]];
  const inner = (sizeOf(given.shape.slice(1)) * (form === QUANTIZED ? perByteOf(node) : 1)) / width;
  const isFused = node.text('activation_type', 'relu') === 'swiglu' && !isGated;
  const layerOf = (layer: number, rows: number, depth: number): ExpertLayer => {
    const bias = node.optional(form.biases[layer]);
    return {
      weights: form.floats(node, layer, [total, rows, depth]),
      bias: bias && expect(`fc${layer + 1}'s bias`, bias, [total, rows]),
    };
  };
  const up = (isGated ? [0, 2] : [0]).map((layer) => layerOf(layer, isFused ? 2 * inner : inner, width));
  const tokens = dim.product(input.dims.slice(0, -1));
  const routes = form.routes(node, widen(expect('router_probs', logits, [tokens, total])));
  const experts = {
    up,
    activate: (outputs: readonly Value[]) => activate(node, outputs),
    down: layerOf(1, width, inner),
  };
  return reshape(mixExperts(reshape(input, [tokens, width]), routes, experts), input.dims);
}

function refuse(node: UnclaimedNode, form: Form): string | false {
  const [activation, fusion] = [node.text('activation_type', 'relu'), node.number('swiglu_fusion', 0)];
  if (node.flag('use_sparse_mixer')) return 'it uses the sparse mixer';
  if (node.text('quant_type', 'int') !== 'int') return `its weights are of the type '${node.text('quant_type', '')}'`;
  if (node.number('weights_prepacked') === 1) return "its weights are packed for another provider's kernels";
  if (![2, 4, 8].includes(node.number('expert_weight_bits', 4)))
    return `its weights have ${node.number('expert_weight_bits')} bits`;
  if (activation !== 'swiglu') return !ACTIVATIONS.has(activation) && `its activation is '${activation}'`;
  const isGated = Boolean(node.input(form.weights[2]));
  return (
    !(isGated ? [0] : [1, 2]).includes(fusion) && `its swiglu_fusion is ${fusion}, ${isGated ? 'with' : 'without'} fc3`
  );
}

const mixture = (form: Form): Rule => ({
  except: 'with the sparse mixer, or weights that are prepacked or floats of 4 or 8 bits',
  pins: 'the shapes of the weights. Few tokens and many have a program each',
  refuse: (node) => refuse(node, form),
  lower: (node) => lower(node, form),
});

export const EXPERTS: Rules = { 'com.microsoft.MoE': mixture(PLAIN), 'com.microsoft.QMoE': mixture(QUANTIZED) };
