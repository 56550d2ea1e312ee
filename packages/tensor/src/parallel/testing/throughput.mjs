// Measures what the batcher and the prefetcher gain, on the built packages. It needs the GPU to itself.
//
//   node packages/tensor/src/parallel/testing/throughput.mjs

import * as sn from '@sinter/tensor';

const [CALLERS, TOKENS, WIDTH, HEADS, LAYERS, WORDS] = [64, 32, 384, 12, 6, 30000];
const SECONDS = 1;
const MIN_GAIN = 4;
/** That of whole models in tf32. */
const TOLERANCE = 5e-3;

const { Embedding, LayerNorm, Linear } = sn.nn;
const embedding = new Embedding(WORDS, WIDTH);
const layers = Array.from({ length: LAYERS }, () => ({
  qkv: new Linear(WIDTH, 3 * WIDTH),
  out: new Linear(WIDTH, WIDTH),
  up: new Linear(WIDTH, 4 * WIDTH),
  down: new Linear(4 * WIDTH, WIDTH),
  norms: [new LayerNorm(WIDTH), new LayerNorm(WIDTH)],
}));

/** A text encoder of MiniLM's size, with random weights. */
const encode = sn.compile((ids) => {
  let x = embedding.forward(ids);
  for (const { qkv, out, up, down, norms } of layers) {
    const heads = (part) => sn.transpose(sn.reshape(part, [-1, TOKENS, HEADS, WIDTH / HEADS]), [0, 2, 1, 3]);
    const mixed = sn.attention(...sn.split(qkv.forward(x), WIDTH, 2).map(heads));
    x = norms[0].forward(sn.add(x, out.forward(sn.reshape(sn.transpose(mixed, [0, 2, 1, 3]), x.shape))));
    x = norms[1].forward(sn.add(x, down.forward(sn.gelu(up.forward(x)))));
  }
  return sn.mean(x, 1);
});

const texts = Array.from({ length: 4 * CALLERS }, (_, text) =>
  Int32Array.from({ length: TOKENS }, (_, token) => (7919 * text + 104729 * token) % WORDS),
);

async function ask(run, text) {
  const ids = sn.tensor(texts[text], [1, TOKENS]);
  const result = await run(ids);
  const data = await result.data();
  sn.dispose([ids, result]);
  return data;
}

function errorOf(result, reference) {
  let [difference, norm] = [0, 0];
  for (let i = 0; i < reference.length; i++) {
    difference += (result[i] - reference[i]) ** 2;
    norm += reference[i] ** 2;
  }
  return Math.sqrt(difference / norm);
}

/** Requests a second, from callers who each ask again as soon as they are answered, and the worst answer's error. */
async function rateOf(run, callers, references) {
  let [asked, worst] = [0, 0];
  const start = performance.now();
  const caller = async () => {
    while (performance.now() - start < 1000 * SECONDS) {
      const text = asked++ % texts.length;
      const error = errorOf(await ask(run, text), references[text]);
      worst = Math.max(worst, error);
    }
  };
  await Promise.all(Array.from({ length: callers }, caller));
  return { rate: (1000 * asked) / (performance.now() - start), worst };
}

async function measureBatcher() {
  const example = sn.tensor(texts[0], [1, TOKENS]);
  const batched = sn.batcher(encode, { batchSizes: [1, CALLERS] });
  await batched.warmup(example);
  const references = [];
  for (const text of texts.keys()) references.push(await ask(encode, text));
  await rateOf(batched, CALLERS, references);
  const [single, unmerged, merged] = [
    await rateOf(encode, 1, references),
    await rateOf(encode, CALLERS, references),
    await rateOf(batched, CALLERS, references),
  ];
  const gain = merged.rate / Math.max(single.rate, unmerged.rate);
  const apart = Math.min(...references.slice(1).map((other) => errorOf(other, references[0])));
  console.log(
    `requests a second: ${single.rate.toFixed(0)} from one caller, ${unmerged.rate.toFixed(0)} from ${CALLERS},`,
  );
  console.log(`  ${merged.rate.toFixed(0)} from ${CALLERS} through the batcher: ${gain.toFixed(1)} times the better`);
  console.log(
    `worst error ${merged.worst.toExponential(1)}; another text's result is ${apart.toFixed(2)} away or more`,
  );
  if (!(gain >= MIN_GAIN && merged.worst <= TOLERANCE)) process.exitCode = 1;
}

async function measurePrefetcher() {
  const [shape, steps] = [[4096, 4096], 100];
  const data = new Float32Array(shape[0] * shape[1]).fill(1 / shape[0]);
  const step = sn.compile((x) => sn.sum([1, 2, 3, 4, 5, 6, 7, 8].reduce((y) => sn.matmul(y, x), x)));
  sn.scope(() => step.warmup(sn.tensor(data, shape)));
  function* uploads() {
    for (let i = 0; i < steps; i++) yield sn.tensor(data, shape);
  }
  async function millisecondsOf(batches) {
    const start = performance.now();
    for await (const x of batches) {
      await sn.scope(() => step(x).item());
      x.dispose();
    }
    return ((performance.now() - start) / steps).toFixed(2);
  }
  const plain = await millisecondsOf(uploads());
  const ahead = await millisecondsOf(sn.prefetch(new Array(steps).fill({ data, shape })));
  console.log(`milliseconds a step on 64 MiB of input: ${plain}, or ${ahead} with the prefetcher`);
}

console.log(sn.device().description);
await measureBatcher();
await measurePrefetcher();
