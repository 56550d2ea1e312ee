// Times the choice of a token from a large vocabulary, and checks it against the reference device.
//   node packages/runtime/src/testing/sampling-times.mjs [--steps]

import { encode, sampleTokens } from '@sinter/core';
import { findRuntime, referenceRuntime } from '@sinter/runtime';

const [VOCABULARY, RUNS, ROUNDS] = [151_936, 100, 8];
const CASES = {
  greedy: undefined,
  temperature: { temperature: 0.8 },
  'top-k 50': { topK: 50 },
  'top-k 50, top-p': { topK: 50, topP: 0.9 },
  'top-p': { topP: 0.9 },
  'top-k 1000, top-p': { topK: 1000, topP: 0.9 },
};
const TYPES = [
  { shape: [1, VOCABULARY], dtype: 'float16' },
  { shape: [2], dtype: 'uint32' },
];
const logits = encode(
  Array.from({ length: VOCABULARY }, (_, i) => 12 * ((i * 0.6180339887) % 1) ** 400 + Math.sin(i)),
  'float16',
);

function samplerOn(runtime, options) {
  const sampler = runtime.compile(([x, key]) => [sampleTokens(x, options && { ...options, key })], TYPES);
  const inputs = [logits, Uint32Array.of(1, 2)].map((data, i) =>
    runtime.fromHost(data, TYPES[i].shape, TYPES[i].dtype),
  );
  return { sampler, run: () => sampler.run(inputs)[0] };
}

const runtime = findRuntime();
console.log(runtime.device.description);
for (const [name, options] of Object.entries(CASES)) {
  const { sampler, run } = samplerOn(runtime, options);
  sampler.warmup();
  const timeOf = (count) => {
    runtime.synchronize();
    const start = performance.now();
    for (let i = 0; i < count; i++) runtime.release(run());
    runtime.synchronize();
    return (1000 * (performance.now() - start)) / count;
  };
  const time = Math.min(...Array.from({ length: ROUNDS }, () => timeOf(RUNS)));
  const [[token], [expected]] = [
    runtime.read(run()),
    referenceRuntime().read(samplerOn(referenceRuntime(), options).run()),
  ];
  if (token !== expected) process.exitCode = 1;
  const verdict = token === expected ? 'right' : `WRONG: ${token}, not ${expected}`;
  console.log(`${name}: ${time.toFixed(1)} µs with its launch, ${sampler.explain().length} steps, ${verdict}`);
  if (!process.argv.includes('--steps')) continue;
  for (const { ops, shapes, milliseconds } of runtime.timeSteps(() => runtime.release(run())))
    console.log(`  ${(1000 * milliseconds).toFixed(1)} µs  ${ops}: ${shapes}`);
}
