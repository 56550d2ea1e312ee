// node timed-embeddings.mjs FOLDER REQUESTS [by-hand]

import { pipeline } from '@huggingface/transformers';

const [folder, requests, byHand] = process.argv.slice(2);
const options = byHand ? { session_options: (await import('@sinter/onnxruntime')).forTransformers() } : {};
const embed = await pipeline('feature-extraction', folder, { dtype: 'fp32', ...options });

const sentence = (seed) =>
  Array.from({ length: 6 + ((seed * 37) % 60) }, (_, i) => `w${(seed + i * i) % 999}`).join(' ');
const times = [];
let result;
for (let request = 0; request < Number(requests); request++) {
  const sentences = Array.from({ length: 1 + (request % 8) }, (_, i) => sentence(request + i));
  const start = performance.now();
  result = (await embed(sentences, { pooling: 'mean', normalize: true })).data[0];
  times.push(performance.now() - start);
}
console.log(JSON.stringify({ times, result }));
