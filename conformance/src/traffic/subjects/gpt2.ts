// GPT-2 with random frozen weights, and a low-rank adapter on each block's projection of queries, keys and values.

import * as sn from '@sinter/tensor';

const { LayerNorm, Linear, Module } = sn.nn;

export const SMALL = { vocabulary: 50_257, positions: 1024, width: 768, depth: 12, heads: 12, rank: 8 };
export const TINY = { vocabulary: 31, positions: 16, width: 8, depth: 1, heads: 2, rank: 2 };

type Sizes = typeof SMALL;

const drawn = (shape: number[]): sn.Variable => sn.scope(() => sn.variable(sn.random.normal(shape, { std: 0.02 })));

/** Neither factor starts at zero, so both have a gradient from the first step. */
class Adapter extends Module {
  readonly down;
  readonly up;

  constructor(inputs: number, outputs: number, rank: number) {
    super();
    this.down = drawn([rank, inputs]);
    this.up = drawn([outputs, rank]);
  }

  forward(x: sn.Tensor): sn.Tensor {
    return sn.linear(sn.linear(x, this.down), this.up);
  }
}

class Block extends Module {
  readonly norms;
  readonly projection;
  readonly adapter;
  readonly output;
  readonly expand;
  readonly contract;
  readonly heads;

  constructor({ width, heads, rank }: Sizes) {
    super();
    this.norms = [new LayerNorm(width), new LayerNorm(width)];
    this.projection = new Linear(width, 3 * width);
    this.adapter = new Adapter(width, 3 * width, rank);
    this.output = new Linear(width, width);
    this.expand = new Linear(width, 4 * width);
    this.contract = new Linear(4 * width, width);
    this.heads = heads;
  }

  forward(input: sn.Tensor): sn.Tensor {
    const [batch, length, width] = input.shape;
    const normed = this.norms[0].forward(input);
    const [q, k, v] = sn
      .split(sn.add(this.projection.forward(normed), this.adapter.forward(normed)), width, 2)
      .map((part) => sn.transpose(sn.reshape(part, [batch, length, this.heads, -1]), [0, 2, 1, 3]));
    const mixed = sn.reshape(sn.transpose(sn.attention(q, k, v, { causal: true }), [0, 2, 1, 3]), input.shape);
    const x = sn.add(input, this.output.forward(mixed));
    return sn.add(
      x,
      this.contract.forward(sn.gelu(this.expand.forward(this.norms[1].forward(x)), { approximate: 'tanh' })),
    );
  }
}

/** From tokens to logits. Only the adapters are trained. */
export class LoraGpt2 extends Module {
  readonly words;
  readonly positions;
  readonly blocks;
  readonly norm;

  constructor(sizes: Sizes) {
    super();
    this.words = drawn([sizes.vocabulary, sizes.width]);
    this.positions = drawn([sizes.positions, sizes.width]);
    this.blocks = Array.from({ length: sizes.depth }, () => new Block(sizes));
    this.norm = new LayerNorm(sizes.width);
    this.freeze();
    for (const { adapter } of this.blocks) adapter.freeze(false);
  }

  forward(tokens: sn.Tensor): sn.Tensor {
    const embedded = sn.add(sn.embedding(tokens, this.words), sn.slice(this.positions, 0, 0, tokens.shape[1]));
    return sn.linear(this.norm.forward(this.blocks.reduce((x, block) => block.forward(x), embedded)), this.words);
  }
}
