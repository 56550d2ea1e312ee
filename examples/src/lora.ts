// Fine-tunes SmolLM2-135M-Instruct with LoRA on the lines of a text file, and saves the adapter in PEFT's format.
//
//   node examples/dist/lora.js FILE [--steps 100] [--batch 8] [--accumulate 2] [--length 256] [--rank 8] [--rate 0.001]
//     [--save adapter] [--model FOLDER]

import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import * as sn from '@sinter/tensor';
import { smolLmFolder } from './smollm/download.js';
import { type Llama, loadLlama } from './smollm/model.js';
import { loadTokenizer } from './smollm/tokenizer.js';

const { values: flags, positionals: files } = parseArgs({
  allowPositionals: true,
  options: {
    steps: { type: 'string', default: '100' },
    batch: { type: 'string', default: '8' },
    accumulate: { type: 'string', default: '2' },
    length: { type: 'string', default: '256' },
    rank: { type: 'string', default: '8' },
    rate: { type: 'string', default: '0.001' },
    save: { type: 'string', default: 'adapter' },
    model: { type: 'string' },
  },
});
const [steps, batch, accumulate] = [flags.steps, flags.batch, flags.accumulate].map(Number);
const [maxLength, rank, learningRate] = [flags.length, flags.rank, flags.rate].map(Number);
const TARGETS = ['q_proj', 'v_proj'];
const SCALE = 2;
const IGNORED = -100;

if (files.length !== 1) throw new Error('Give one UTF-8 text file, with an example on each line.');
const text = new TextDecoder('utf-8', { fatal: true }).decode(await readFile(files[0]));
const lines = text.split(/\r\n?|\n/).filter((line) => line.trim());
if (lines.length === 0) throw new Error(`${files[0]} has no text.`);
await mkdir(flags.save, { recursive: true });

/** A frozen layer, and beside it a product of two thin matrices, which starts as zeros. */
class Adapted extends sn.nn.Module {
  lora_A: sn.nn.Linear;
  lora_B: sn.nn.Linear;

  constructor(readonly base_layer: sn.nn.Linear) {
    super();
    const [outputs, inputs] = base_layer.weight.shape;
    this.lora_A = new sn.nn.Linear(inputs, rank, { bias: false });
    this.lora_B = new sn.nn.Linear(rank, outputs, { bias: false });
    this.lora_B.weight.assign(this.lora_B.weight.zerosLike());
  }

  forward(x: sn.Tensor): sn.Tensor {
    return this.base_layer.forward(x).add(this.lora_B.forward(this.lora_A.forward(x)).mul(SCALE));
  }
}

sn.random.seed(0);
const folder = flags.model ?? (await smolLmFolder());
const [model, tokenizer] = await Promise.all([loadLlama(folder), loadTokenizer(folder)]);
model.freeze().replaceModules((layer, name) => {
  const isTarget = layer instanceof sn.nn.Linear && TARGETS.some((target) => name.endsWith(target));
  return isTarget ? new Adapted(layer) : undefined;
});
for (const block of model.model.layers) block.forward = sn.checkpoint(block.forward.bind(block));
console.log(model);

const optimizer = new sn.optim.AdamW(model, { learningRate, schedule: sn.optim.cosineDecay(steps, { floor: 0.1 }) });
const accumulator = new sn.optim.Accumulator(model);

const lossAndGradients = sn.valueAndGrad((net: Llama, tokens: sn.Tensor, targets: sn.Tensor) =>
  sn.autocast('bf16', () => net.forward(tokens).crossEntropy(targets, { axis: -1, ignoreIndex: IGNORED })),
);
// Batches differ in length, and share one program.
const learn = sn.compile((padded: sn.Tensor) => {
  const [tokens, targets] = [padded.slice(1, 0, -1).maximum(0), padded.slice(1, 1)];
  const [loss, gradients] = lossAndGradients(model, tokens, targets);
  accumulator.add(gradients, targets.notEqual(IGNORED).sum());
  return loss;
});
const update = sn.compile(() => optimizer.step(sn.optim.clipByNorm(accumulator.take(), 1)));

/** The next examples, padded to the longest of them. */
let taken = 0;
function nextBatch(): sn.Tensor {
  const rows = Array.from({ length: batch }, () =>
    [...tokenizer.encode(lines[taken++ % lines.length]), model.config.eos_token_id].slice(0, maxLength + 1),
  );
  const length = Math.max(...rows.map((row) => row.length));
  return sn.tensor(
    rows.map((row) => Array.from({ length }, (_, i) => row[i] ?? IGNORED)),
    { dtype: 'int32' },
  );
}

for (let i = 1; i <= steps; i++) {
  using loss = sn.scope(() => sn.stack(Array.from({ length: accumulate }, () => learn(nextBatch()))).mean());
  update();
  if (i === 1 || i === steps || i % 10 === 0) console.log(`step ${i}: loss ${(await loss.item()).toFixed(4)}`);
}

const adapter = Object.entries(model.parameters()).map(([name, weight]) => [`base_model.model.${name}`, weight]);
const config = {
  peft_type: 'LORA',
  task_type: 'CAUSAL_LM',
  r: rank,
  lora_alpha: SCALE * rank,
  target_modules: TARGETS,
};
await sn.saveSafetensors(join(flags.save, 'adapter_model.safetensors'), Object.fromEntries(adapter));
await writeFile(join(flags.save, 'adapter_config.json'), JSON.stringify(config, null, 2));
console.log(`Saved ${adapter.length} tensors in ${flags.save}.`);
