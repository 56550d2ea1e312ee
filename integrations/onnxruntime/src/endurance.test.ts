// These hold on every device. On a GPU, the first cycles fill the pool and the caches, so counting begins after them.

import { findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import { expect, it } from 'vitest';
import { model, node, noise, onHost } from './testing/models.js';
import { expectOutputs, onCpu, onSinter } from './testing/sessions.js';

const WIDTH = 384;
const MEBIBYTE = 2 ** 20;

/** Its weights take over half a mebibyte, so that a copy lost in each cycle would stand out from the heap's noise. */
function network(activation) {
  const constants = { w: noise([WIDTH, WIDTH], { low: -0.1, high: 0.1 }), b: noise([WIDTH]) };
  const nodes = [node('Gemm', ['x', 'w', 'b'], 'a'), activation('a', 'h'), node('Add', ['h', 'x'], 'y')];
  return model({ inputs: { x: { type: 'float32', dims: ['rows', WIDTH] } }, constants, nodes, outputs: ['y', 'a'] });
}

const GRAPHS = [network((input, output) => node('Tanh', input, output)), network(onHost)];
const OPTIONS = { preferredOutputLocation: { y: 'gpu-buffer' }, intraOpNumThreads: 1, logSeverityLevel: 4 };

async function memory() {
  await findRuntime().finished();
  gc();
  await new Promise((resolve) => setTimeout(resolve, 50));
  const { used, reserved } = findRuntime().stats().memory;
  return { used, reserved, resident: process.memoryUsage.rss() };
}

/** Runs a session twice, the second time on what the first left on the device. */
async function twice(session, x) {
  const first = await session.run({ x });
  const second = await session.run({ x: first.y });
  first.y.dispose();
  await second.y.getData(true);
  return second;
}

it('stays flat and right over 200 cycles of create, run and release', async () => {
  const x = noise([4, WIDTH]);
  const expected = await Promise.all(GRAPHS.map(async (graph) => twice(await onCpu(graph), x)));
  async function cycles(count) {
    for (let cycle = 0; cycle < count; cycle++) {
      const executionProviders = [{ name: 'sinter', precision: 'fp32' }];
      const session = await ort.InferenceSession.create(GRAPHS[cycle % 2], { ...OPTIONS, executionProviders });
      expectOutputs(await twice(session, x), expected[cycle % 2]);
      await session.release();
      if (cycle % 10 === 0) gc();
    }
    return memory();
  }
  const before = await cycles(30);
  const after = await cycles(200);
  expect(after.used).toBe(before.used);
  expect(after.reserved).toBeLessThanOrEqual(before.reserved);
  expect(after.resident - before.resident).toBeLessThan(56 * MEBIBYTE);
});

it('stays flat and right over rounds of 100 runs at once', async () => {
  const sessions = await Promise.all(GRAPHS.map((graph) => onSinter(graph, {}, OPTIONS)));
  const references = await Promise.all(GRAPHS.map((graph) => onCpu(graph)));
  const feeds = Array.from({ length: 100 }, (_, i) => noise([3 + (i % 3), WIDTH]));
  const expected = await Promise.all(feeds.map((x, i) => twice(references[i % 2], x)));
  async function round() {
    const results = await Promise.all(feeds.map((x, i) => twice(sessions[i % 2], x)));
    for (const [i, result] of results.entries()) expectOutputs(result, expected[i]);
    return memory();
  }
  for (let warm = 0; warm < 2; warm++) await round();
  const before = await round();
  await round();
  expect((await round()).used).toBe(before.used);
});
