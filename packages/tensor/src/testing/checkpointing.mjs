// Measures what checkpointing GPT-2 small's blocks saves and costs, on the built packages. It needs the GPU to itself.
//
//   node packages/tensor/src/testing/checkpointing.mjs [batch] [length]

import * as sn from '@sinter/tensor';
import { throughBlocks, transformerOf } from './transformer.mjs';

const [batch = 32, length = 1024] = process.argv.slice(2).map(Number);
const [WIDTH, RUNS] = [768, 8];
const [MIN_SAVING, MAX_SLOWDOWN] = [3, 1.4];
/** That of bfloat16, since the two programs may fuse, and so round, differently. */
const TOLERANCE = 3e-2;

sn.random.seed(0);
const blocks = transformerOf(sn, { layers: 12, width: WIDTH, heads: 12 });
const [x, target] = [0, 1].map(() => sn.random.normal([batch, length, WIDTH]));
const norm = (tensors) =>
  sn
    .stack(tensors.map((each) => each.square().sum()))
    .sum()
    .sqrt()
    .item();

async function measure(wrap) {
  const lossOf = (net, input, wanted) => sn.autocast('bf16', () => throughBlocks(net, input, wrap).mseLoss(wanted));
  const step = sn.compile((input, wanted) => sn.grad(lossOf)(blocks, input, wanted).flatMap(Object.values));
  sn.random.seed(1);
  const gradients = step(x, target);
  step.warmup(x, target);
  for (let i = 0; i < 4; i++) sn.dispose(step(x, target));
  step.warmup(x, target);
  sn.synchronize();
  sn.resetPeakMemory();
  const start = performance.now();
  for (let i = 0; i < RUNS; i++) sn.dispose(step(x, target));
  sn.synchronize();
  const milliseconds = (performance.now() - start) / RUNS;
  const { peak, used } = sn.memory();
  step.dispose();
  sn.trim();
  // What a run needs beside its tensors, less the gradients that it gives.
  return { gradients, milliseconds, bytes: peak - used - gradients.reduce((total, { size }) => total + 4 * size, 0) };
}

const checkpointed = await measure(sn.checkpoint);
const plain = await measure((fn) => fn);
const differences = plain.gradients.map((gradient, i) => gradient.sub(checkpointed.gradients[i]));
const error = (await norm(differences)) / (await norm(plain.gradients));
const [saving, slowdown] = [plain.bytes / checkpointed.bytes, checkpointed.milliseconds / plain.milliseconds];
console.log(`${sn.device().description}; batch ${batch}, length ${length}, bfloat16`);
for (const [name, { bytes, milliseconds }] of Object.entries({ plain, checkpointed })) {
  console.log(`${name}: ${(bytes / 2 ** 20).toFixed(0)} MiB of activations, ${milliseconds.toFixed(1)} ms`);
}
console.log(
  `${saving.toFixed(2)}× less memory, ${slowdown.toFixed(2)}× the time; gradients differ by ${error.toExponential(1)}`,
);
if (!(saving >= MIN_SAVING && slowdown <= MAX_SLOWDOWN && error <= TOLERANCE)) process.exitCode = 1;
