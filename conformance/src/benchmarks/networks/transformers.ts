// BERT-base and ViT-B/16, with their layers in the order of Hugging Face's, and GPT-2 small.

import * as sn from '@sinter/tensor';

const { Conv2d, Embedding, LayerNorm, Linear, Module, Sequential } = sn.nn;

type Options = sn.nn.LayerOptions;

const BASE = { width: 768, depth: 12, heads: 12, inner: 3072 };
const TINY = { width: 32, depth: 2, heads: 4, inner: 64 };

class SelfAttention extends Module {
  readonly projections;
  readonly output;

  constructor(
    width: number,
    readonly heads: number,
    options: Options,
  ) {
    super();
    this.projections = Array.from({ length: 3 }, () => new Linear(width, width, options));
    this.output = new Linear(width, width, options);
  }

  forward(x: sn.Tensor): sn.Tensor {
    const [batch, length] = x.shape;
    const [q, k, v] = this.projections.map((projection) =>
      sn.transpose(sn.reshape(projection.forward(x), [batch, length, this.heads, -1]), [0, 2, 1, 3]),
    );
    return this.output.forward(sn.reshape(sn.transpose(sn.attention(q, k, v), [0, 2, 1, 3]), x.shape));
  }
}

/** With one projection for queries, keys and values, as GPT-2 has. */
class CausalSelfAttention extends Module {
  readonly projection;
  readonly output;

  constructor(
    width: number,
    readonly heads: number,
    options: Options,
  ) {
    super();
    this.projection = new Linear(width, 3 * width, options);
    this.output = new Linear(width, width, options);
  }

  forward(x: sn.Tensor): sn.Tensor {
    const [batch, length, width] = x.shape;
    const [q, k, v] = sn
      .split(this.projection.forward(x), width, 2)
      .map((part) => part.reshape([batch, length, this.heads, -1]).transpose([0, 2, 1, 3]));
    return this.output.forward(sn.attention(q, k, v, { causal: true }).transpose([0, 2, 1, 3]).reshape(x.shape));
  }
}

interface BlockDesign {
  readonly normsFirst: boolean;
  readonly Attention: typeof SelfAttention | typeof CausalSelfAttention;
  readonly epsilon: number;
}

const BERT: BlockDesign = { normsFirst: false, Attention: SelfAttention, epsilon: 1e-12 };
const VIT: BlockDesign = { ...BERT, normsFirst: true };
const GPT2: BlockDesign = { normsFirst: true, Attention: CausalSelfAttention, epsilon: 1e-5 };

const normOf = (width: number, { epsilon }: BlockDesign, options: Options) =>
  new LayerNorm(width, { ...options, epsilon });

class Block extends Module {
  readonly branches;
  readonly norms;
  readonly normsFirst: boolean;

  constructor({ width, heads, inner }: typeof BASE, design: BlockDesign, options: Options) {
    super();
    this.normsFirst = design.normsFirst;
    this.branches = [
      new design.Attention(width, heads, options),
      new Sequential(new Linear(width, inner, options), (x) => sn.gelu(x), new Linear(inner, width, options)),
    ];
    this.norms = this.branches.map(() => normOf(width, design, options));
  }

  forward(input: sn.Tensor): sn.Tensor {
    return this.branches.reduce((x, branch, i) => {
      const norm = this.norms[i];
      return this.normsFirst ? sn.add(x, branch.forward(norm.forward(x))) : norm.forward(sn.add(x, branch.forward(x)));
    }, input);
  }
}

const encoderOf = (sizes: typeof BASE, design: BlockDesign, options: Options) =>
  new Sequential(...Array.from({ length: sizes.depth }, () => new Block(sizes, design, options)));

/** From tokens to the last hidden state. */
export class Bert extends Module {
  readonly words;
  readonly positions;
  readonly types;
  readonly norm;
  readonly encoder;

  constructor(tiny: boolean, options: Options) {
    super();
    const sizes = tiny ? TINY : BASE;
    this.words = new Embedding(30_522, sizes.width, options);
    this.positions = new Embedding(512, sizes.width, options);
    this.types = new Embedding(2, sizes.width, options);
    this.norm = normOf(sizes.width, BERT, options);
    this.encoder = encoderOf(sizes, BERT, options);
  }

  forward(tokens: sn.Tensor): sn.Tensor {
    const positions = sn.slice(this.positions.weight, 0, 0, tokens.shape[1]);
    const typed = sn.add(this.words.forward(tokens), sn.slice(this.types.weight, 0, 0, 1));
    return this.encoder.forward(this.norm.forward(sn.add(typed, positions)));
  }
}

export const vocabularyOf = (tiny: boolean): number => (tiny ? 131 : 50_257);

/** From tokens to a row of logits for each, by the embeddings' own weights. */
export class Gpt2 extends Module {
  readonly words;
  readonly positions;
  readonly blocks;
  readonly norm;

  constructor(tiny: boolean, options: Options, length = tiny ? 16 : 1024) {
    super();
    const sizes = tiny ? TINY : BASE;
    this.words = new Embedding(vocabularyOf(tiny), sizes.width, options);
    this.positions = new Embedding(length, sizes.width, options);
    this.blocks = encoderOf(sizes, GPT2, options);
    this.norm = normOf(sizes.width, GPT2, options);
  }

  forward(tokens: sn.Tensor): sn.Tensor {
    const x = this.norm.forward(this.blocks.forward(this.words.forward(tokens).add(this.positions.weight)));
    return sn.linear(x, this.words.weight).reshape([tokens.size, -1]);
  }
}

/** From images to logits. */
export class Vit extends Module {
  readonly token;
  readonly positions;
  readonly patches;
  readonly encoder;
  readonly norm;
  readonly head;

  constructor(tiny: boolean, options: Options) {
    super();
    const sizes = tiny ? TINY : BASE;
    const learnt = (length: number) => sn.scope(() => sn.variable(sn.zeros([1, length, sizes.width], options.dtype)));
    this.token = learnt(1);
    this.positions = learnt(tiny ? 5 : 197);
    this.patches = new Conv2d(3, sizes.width, 16, { ...options, stride: 16 });
    this.encoder = encoderOf(sizes, VIT, options);
    this.norm = normOf(sizes.width, VIT, options);
    this.head = new Linear(sizes.width, 1000, options);
  }

  forward(images: sn.Tensor): sn.Tensor {
    const [batch, width] = [images.shape[0], this.token.shape[2]];
    const patches = sn.transpose(sn.reshape(this.patches.forward(images), [batch, width, -1]), [0, 2, 1]);
    const x = sn.add(sn.concat([sn.broadcastTo(this.token, [batch, 1, width]), patches], 1), this.positions);
    return this.head.forward(sn.squeeze(sn.slice(this.norm.forward(this.encoder.forward(x)), 1, 0, 1), 1));
  }
}
