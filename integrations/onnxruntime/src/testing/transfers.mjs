// Transfers and collects feeds while other threads read them, on the built package. A fault would end the process.
//
//   node --expose-gc transfers.mjs < MODEL

import { buffer } from 'node:stream/consumers';
import { register } from '@sinter/onnxruntime';
import { findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';

register(ort);

/** Large enough that the allocator gives its pages back to the system when it is freed. */
const LENGTH = 9 << 20;

const sevens = (length) => new ort.Tensor('float32', new Float32Array(length).fill(7), [length]);

function lose({ data }) {
  structuredClone(data.buffer, { transfer: [data.buffer] });
  // The second collection waits for the first one's sweep.
  for (let i = 0; i < 2; i++) globalThis.gc();
}

const session = await ort.InferenceSession.create(await buffer(process.stdin), { executionProviders: ['sinter'] });
const runtime = findRuntime();

// What a CPU node reads goes as the partition ahead of it runs.
const x = sevens(LENGTH);
const { resolve } = runtime;
runtime.resolve = (values) => {
  runtime.resolve = resolve;
  lose(x);
  return runtime.resolve(values);
};
console.log((await session.run({ x, z: sevens(1) })).y.data[0]);

// What Sinter reads goes as its upload begins.
const z = sevens(LENGTH);
const running = session.run({ x: sevens(8), z });
lose(z);
console.log((await running).y.data[0]);
