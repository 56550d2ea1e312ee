// GPT-2's blocks, for the tests and measurements of checkpointing. It takes the API, built or from source.

export function transformerOf(sn, { layers, width, heads, dropout = 0.1 }) {
  const { Dropout, LayerNorm, Linear, Module, Sequential } = sn.nn;
  class Block extends Module {
    project = new Sequential(new LayerNorm(width), new Linear(width, 3 * width));
    join = new Sequential(new Linear(width, width), new Dropout(dropout));
    mlp = new Sequential(
      new LayerNorm(width),
      new Linear(width, 4 * width),
      (x) => x.gelu({ approximate: 'tanh' }),
      new Linear(4 * width, width),
      new Dropout(dropout),
    );

    forward(x) {
      const inHeads = this.project.forward(x).reshape([x.shape[0], x.shape[1], 3, heads, -1]);
      const [query, key, value] = inHeads.transpose([2, 0, 3, 1, 4]).unstack();
      const mixed = query.attention(key, value, { causal: true }).transpose([0, 2, 1, 3]);
      const y = x.add(this.join.forward(mixed.reshape(x.shape)));
      return y.add(this.mlp.forward(y));
    }
  }
  return Array.from({ length: layers }, () => new Block());
}

/** `wrap` is `sn.checkpoint`, or leaves a function as it is. */
export const throughBlocks = (blocks, x, wrap) => blocks.reduce((y, block) => wrap((z) => block.forward(z))(y), x);
