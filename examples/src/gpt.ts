// Trains a small GPT in bfloat16 on the bytes of text files, and then continues a prompt.
//
//   node examples/dist/gpt.js FILE... [--steps 1000] [--layers 4] [--width 256] [--context 256] [--batch 32]
//     [--prompt 'The ']

import { readFileSync } from 'node:fs';
import { parseArgs } from 'node:util';
import * as sn from '@sinter/tensor';

const { values: flags, positionals: files } = parseArgs({
  allowPositionals: true,
  options: {
    steps: { type: 'string', default: '1000' },
    layers: { type: 'string', default: '4' },
    width: { type: 'string', default: '256' },
    context: { type: 'string', default: '256' },
    batch: { type: 'string', default: '32' },
    prompt: { type: 'string', default: 'The ' },
  },
});
const [steps, layers, width, context, batch] = [flags.steps, flags.layers, flags.width, flags.context, flags.batch].map(
  Number,
);
const HEADS = 4;
const text = sn.tensor(Buffer.concat(files.map((file) => readFileSync(file))), { dtype: 'int32' });
if (text.size <= context) throw new Error(`Give text files with more than ${context} bytes between them.`);

/** One layer's keys and values for every position of the context, of which those before `position` are filled. */
interface Cache {
  readonly keys: sn.Variable;
  readonly values: sn.Variable;
  readonly position: sn.Tensor;
}

function attendWith({ keys, values, position }: Cache, [query, key, value]: sn.Tensor[]): sn.Tensor {
  keys.assign(keys.sliceScatter(key, 2, position));
  values.assign(values.sliceScatter(value, 2, position));
  return sn.attention(query, keys, values, { causal: true, offset: position });
}

class Block extends sn.nn.Module {
  project = new sn.nn.Sequential(new sn.nn.LayerNorm(width), new sn.nn.Linear(width, 3 * width));
  join = new sn.nn.Sequential(new sn.nn.Linear(width, width), new sn.nn.Dropout(0.1));
  mlp = new sn.nn.Sequential(
    new sn.nn.LayerNorm(width),
    new sn.nn.Linear(width, 4 * width),
    sn.gelu,
    new sn.nn.Linear(4 * width, width),
    new sn.nn.Dropout(0.1),
  );

  forward(x: sn.Tensor, cache?: Cache): sn.Tensor {
    const inHeads = this.project.forward(x).reshape([x.shape[0], x.shape[1], 3, HEADS, -1]);
    const [query, key, value] = inHeads.transpose([2, 0, 3, 1, 4]).unstack();
    const mixed = cache ? attendWith(cache, [query, key, value]) : sn.attention(query, key, value, { causal: true });
    const y = x.add(this.join.forward(mixed.transpose([0, 2, 1, 3]).reshape(x.shape)));
    return y.add(this.mlp.forward(y));
  }
}

class Gpt extends sn.nn.Module {
  tokens = new sn.nn.Embedding(256, width);
  positions = new sn.nn.Embedding(context, width);
  blocks = Array.from({ length: layers }, () => new Block());
  head = new sn.nn.Sequential(new sn.nn.LayerNorm(width), new sn.nn.Linear(width, 256));

  /** From bytes [batch, length] to the scores of the byte after each. */
  forward(tokens: sn.Tensor, positions: sn.Tensor, caches: Cache[] = []): sn.Tensor {
    return sn.autocast('bf16', () => {
      const embedded = this.tokens.forward(tokens).add(this.positions.forward(positions));
      return this.head.forward(this.blocks.reduce((x, block, i) => block.forward(x, caches[i]), embedded));
    });
  }
}

sn.random.seed(0);
const model = new Gpt();
const optimizer = new sn.optim.AdamW(model, {
  learningRate: 0.5 / width,
  schedule: sn.optim.warmup(Math.floor(steps / 20), sn.optim.cosineDecay(steps, { floor: 0.1 })),
  weightDecay: (_, parameter) => (parameter.shape.length > 1 ? 0.1 : 0),
});

const lossAndGradients = sn.valueAndGrad((net: Gpt, places: sn.Tensor) => {
  const scores = net.forward(text.take(places), sn.arange(context));
  return scores.crossEntropy(text.take(places.add(1)), { axis: -1 });
});
const step = sn.compile(() => {
  const starts = sn.random.integers([batch, 1], { high: text.size - context });
  const [loss, gradients] = lossAndGradients(model, starts.add(sn.arange(context)));
  optimizer.step(sn.optim.clipByNorm(gradients, 1));
  return loss;
});

for (let i = 1; i <= steps; i++) {
  using loss = step();
  if (i === 1 || i === steps || i % 100 === 0) console.log(`step ${i}: loss ${(await loss.item()).toFixed(4)}`);
}

// The position is data and the caches have a fixed size, so one program serves every token.
model.eval();
const position = sn.variable(sn.zeros([], 'int32'));
const emptyCache = (): sn.Variable => sn.variable(sn.zeros([1, HEADS, context, width / HEADS], 'bfloat16'));
const caches = model.blocks.map(() => ({ keys: emptyCache(), values: emptyCache(), position }));
const drawAfter = sn.compile((token: sn.Tensor) => {
  const scores = model.forward(token, position, caches);
  position.assign(position.add(1));
  return sn.random.categorical(scores.div(0.8));
});

const bytes = [...Buffer.from(flags.prompt || '\n')];
drawAfter.warmup(sn.tensor([[0]], { dtype: 'int32' }));
const { programsCompiled } = sn.stats();
for (let i = 0; i < context; i++) {
  const drawn = await sn.scope(() => drawAfter(sn.tensor([[bytes[i]]], { dtype: 'int32' })).item());
  bytes[i + 1] ??= drawn;
}
console.log(`programs compiled while generating: ${sn.stats().programsCompiled - programsCompiled}`);
// A model's output is not to be trusted with a terminal's control codes.
console.log(String(Buffer.from(bytes)).replace(/[^\P{Cc}\n]/gu, '�'));
