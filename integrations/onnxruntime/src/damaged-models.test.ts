// Model files that are cut short, changed at random, or say what is not so.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { bytesOf } from '@sinter/core';
import { afterAll, afterEach, beforeEach, expect, it } from 'vitest';
import { memory, resetPeakMemory } from './index.js';
import { floats, longs, model, node, noise, tensor } from './testing/models.js';
import { expectParity, onSinter } from './testing/sessions.js';

const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
afterAll(() => rmSync(folder, { recursive: true }));

const feeds = { x: noise([1, 2, 4, 4]) };
const sound = model({
  inputs: feeds,
  constants: { w: noise([2, 2, 1, 1]), shape: longs([2, -1]) },
  nodes: [
    node('Conv', ['x', 'w'], 'a', { pads: [1, 0, 1, 0], strides: [2, 1] }),
    node('Reshape', ['a', 'shape'], 'b'),
    node('Softmax', 'b', 'y', { axis: 1 }),
  ],
});

async function loadAndRun(source, given = feeds, options = {}) {
  const session = await onSinter(source, {}, options);
  return session.run(given).finally(() => session.handler.dispose());
}

let before;
beforeEach(() => {
  resetPeakMemory();
  before = { used: memory().used, kilobytes: process.resourceUsage().maxRSS };
});
afterEach(() => {
  expect(memory().used).toBe(before.used);
  expect(memory().peak - before.used).toBeLessThan(2 ** 24);
  expect(process.resourceUsage().maxRSS - before.kilobytes).toBeLessThan(2 ** 19);
});

it('rejects a file that is cut short', async () => {
  for (let length = 1; length < sound.length - 30; length += 7) {
    await expect(loadAndRun(sound.slice(0, length))).rejects.toThrow(/protobuf|opset|graph/i);
  }
});

it('runs or rejects a file with a few bytes changed, and then runs a sound one', async () => {
  const picks = noise([150, 4], { low: 0, high: 1 }).data;
  const outcomes = [];
  for (let i = 0; i < picks.length; i += 4) {
    const changed = sound.slice();
    for (const at of [i, i + 2].slice(i % 8 === 0)) changed[Math.floor(picks[at] * sound.length)] = picks[at + 1] * 256;
    outcomes.push(await loadAndRun(changed).catch((error) => error));
  }
  const errors = outcomes.filter((outcome) => !outcome.y && 'message' in outcome);
  expect(errors.length).toBeGreaterThan(50);
  expect(errors.filter(({ name, message }) => !message || /TypeError|RangeError/.test(name))).toEqual([]);
  expect((await loadAndRun(sound)).y.dims).toEqual([2, 12]);
});

const adding = (w) => model({ inputs: { x: floats([1]) }, constants: { w }, nodes: [node('Add', ['x', 'w'], 'y')] });
const one = { x: floats([1]) };

it.for([[[2000]], [[2 ** 31]], [[2 ** 40]], [[2 ** 32, 2 ** 32]], [[-4]]])(
  'rejects a weight of four elements that claims the shape %j',
  ([dims]) =>
    expect(loadAndRun(adding({ type: 'float32', dims, data: new Float32Array(4) }), one)).rejects.toThrow(
      /size|negative|overflow/i,
    ),
);

it('rejects a result that no memory could hold', async () => {
  const nodes = [node('Expand', ['x', 'shape'], 'y')];
  const graph = model({ inputs: one, constants: { shape: longs([2 ** 22, 2 ** 22]) }, nodes });
  await expect(loadAndRun(graph, one)).rejects.toThrow(/no room|memory/);
});

it('reads external data only from within the folder of the model, and only as much as there is', async () => {
  const w = noise([2000]);
  const inner = join(folder, 'model');
  mkdirSync(inner);
  for (const place of [folder, inner]) writeFileSync(join(place, 'w.bin'), bytesOf(w.data));
  const save = (externalFile, dims = w.dims, range = {}) => {
    writeFileSync(join(inner, 'model.onnx'), adding({ type: w.type, dims, externalFile, range }));
    return join(inner, 'model.onnx');
  };
  for (const [message, ...description] of [
    [/escapes/, '../w.bin'],
    [/absolute/i, join(folder, 'w.bin')],
    [/missing\.bin/, 'missing.bin'],
    [/size|bounds/i, 'w.bin', [2 ** 33]],
    [/size|bounds/i, 'w.bin', w.dims, { offset: '4096' }],
    [/size|length/i, 'w.bin', w.dims, { length: `${2 ** 40}` }],
    [/offset/i, 'w.bin', w.dims, { offset: '-8' }],
  ]) {
    await expect(loadAndRun(save(...description), one), `${description}`).rejects.toThrow(message);
  }
  const short = { externalData: [{ path: 'w.bin', data: new Uint8Array(16) }] };
  await expect(loadAndRun(adding({ ...w, data: undefined, externalFile: 'w.bin' }), one, short)).rejects.toThrow(
    /bounds/,
  );
  await (await expectParity(save('w.bin'), one)).handler.dispose();
});

it('says why, when neither Sinter nor the CPU provider can run a node', async () => {
  const inputs = { x: tensor('int16', [1, 0]) };
  await expect(onSinter(model({ inputs, nodes: [node('NonZero', 'x', 'y')] }))).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringMatching(/no provider can run NonZero 'y': Sinter does not implement NonZero, and/),
  });
});
