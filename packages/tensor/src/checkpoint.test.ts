import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test } from 'vitest';
import * as sn from './index.js';
import { scratchFolder } from './safetensors/testing/folder.js';
import { list } from './testing/values.js';

afterEach(() => sn.configure({ deterministic: false }));

function build(seed, width = 4) {
  sn.random.seed(seed);
  const { Sequential, Linear, BatchNorm, Dropout } = sn.nn;
  const model = new Sequential(new Linear(3, width), new BatchNorm(width), new Dropout(), new Linear(width, 1));
  const optimizer = new sn.optim.AdamW(model, { learningRate: 0.1, schedule: sn.optim.cosineDecay(8) });
  const scaler = new sn.optim.LossScaler({ growthInterval: 2 });
  const lossOf = (net, x) => sn.autocast('fp16', () => sn.mseLoss(net.forward(x), sn.sum(x, 1, true)));
  const step = () => scaler.step(optimizer, scaler.valueAndGrad(lossOf)(model, sn.random.normal([6, 3]))[1]);
  return { parts: { model, optimizer, scaler }, step };
}

const snapshot = (parts) => Object.values(parts).flatMap((part) => Object.values(part.state()).map(list));

test.each([
  ['compiled', sn.compile],
  ['eager', (step) => () => sn.scope(step)],
])('%s training resumes bit for bit, although it went on while the file was written', async (_, prepare) => {
  sn.configure({ deterministic: true });
  const path = join(scratchFolder(), 'run');
  const first = build(1);
  const step = prepare(first.step);
  for (let i = 0; i < 5; i++) step();
  const saved = sn.saveCheckpoint(path, first.parts, { metadata: { epoch: 5, best: { loss: 0.5 } } });
  for (let i = 0; i < 3; i++) step();
  await saved;
  const counts = [first.parts.optimizer.steps, first.parts.scaler.skipped].flatMap(list);
  expect(Math.min(...counts)).toBeGreaterThan(1);

  const second = build(2);
  const resumed = prepare(second.step);
  resumed();
  expect(await sn.loadCheckpoint(path, second.parts)).toEqual({ metadata: { epoch: 5, best: { loss: 0.5 } } });
  for (let i = 0; i < 3; i++) resumed();
  expect(snapshot(second.parts)).toEqual(snapshot(first.parts));
});

test.each([
  [{ best: { loss: Number.NaN } }, '"loss" is NaN'],
  [{ steps: 1n }, '"steps" is 1n'],
  [{ loss: sn.tensor(1) }, '"loss" is a Tensor'],
  [{ at: [new Date()] }, '"0" is a Date'],
])('metadata that would not come back the same is rejected: %#', async (metadata, problem) => {
  const saved = sn.saveCheckpoint('absent/run.safetensors', {}, { metadata });
  await expect(saved).rejects.toThrow(`saveCheckpoint: JSON cannot hold the metadata: ${problem}`);
});

test('one part loads by itself, and leaves the random numbers alone', async () => {
  const path = join(scratchFolder(), 'run');
  const { parts } = build(1);
  await sn.saveCheckpoint(path, { ...parts, seen: sn.variable(sn.tensor(7)) });
  build(2);
  const next = list(sn.random.uniform([2]));
  const [{ model }, seen] = [build(2).parts, sn.variable(sn.tensor(0))];
  await sn.loadCheckpoint(path, { model, seen });
  expect([snapshot([model]), list(seen), list(sn.random.uniform([2]))]).toEqual([snapshot([parts.model]), [7], next]);
});

test('a file that does not fit is named, and changes nothing', async () => {
  const folder = scratchFolder();
  const [good, wide, plain] = ['good', 'wide', 'plain'].map((name) => join(folder, name));
  await sn.saveCheckpoint(wide, build(1, 5).parts);
  const { parts } = build(1);
  await sn.saveCheckpoint(good, parts);
  await sn.saveSafetensors(plain, parts.model.state());
  const edited = (from, to) => Buffer.from(readFileSync(good, 'latin1').replace(from, to), 'latin1');
  const target = build(2).parts;
  const before = snapshot(target);
  for (const [source, given, message] of [
    [wide, target, '"model.0.weight" must be a float32[4,3], not a float32[5,3]'],
    [plain, target, 'it is not a checkpoint'],
    [edited('checkpoint":"1"', 'checkpoint":"2"'), target, 'its format is version "2"'],
    [edited('metadata":"{}"', 'metadata":"[]"'), target, 'its metadata is not a JSON object'],
    [edited('__random__.0', '__random__.7'), target, 'no tensor for "__random__.0"'],
    [good, { ...target, optimizer: new sn.optim.SGD(target.model) }, 'no variable for "optimizer.counts"'],
    [good, { net: target.model }, 'no tensor for "net.0.weight"'],
    [good, { 'a.b': target.model }, 'needs a name that has no dot'],
    [good, { epoch: 3 }, 'the part "epoch" must be a variable or have state()'],
    [good, target.model, 'it takes parts by name'],
  ]) {
    await expect(sn.loadCheckpoint(source, given)).rejects.toThrow(message);
  }
  expect(snapshot(target)).toEqual(before);
});

test('a damaged file loads or gives an ordinary error, and never takes more memory than its size', async () => {
  const path = join(scratchFolder(), 'run');
  const parts = { a: sn.variable(sn.tensor([1, 2])), b: sn.variable(sn.zeros([0, 2], 'int64')) };
  await sn.saveCheckpoint(path, parts);
  const good = readFileSync(path);
  const header = good.toString('utf8', 8, 8 + good.readUInt32LE());
  const tokens = header.match(/"(\\.|[^"])*"|\d+|\S/g);
  const LIES = ['-1', '0', '1e3', '0.5', '4294967296', '9007199254740991', '1e999', 'null', '[]', '{}', '"F64"', '"a"'];
  let state = 1;
  const below = (bound) => {
    state = (state * 48271) % 2147483647;
    return state % bound;
  };
  const damages = [
    () => good.subarray(0, below(good.length)),
    () => Uint8Array.from(good).fill(below(256), ...[below(good.length)].flatMap((at) => [at, at + 1 + below(3)])),
    () => {
      const words = tokens.flatMap((token, i) => (/^["\d]/.test(token) ? [i] : []));
      const text = Buffer.from(tokens.with(words[below(words.length)], LIES[below(LIES.length)]).join(''));
      return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(text.length)).buffer), text, good.subarray(-16)]);
    },
  ];
  sn.synchronize();
  sn.resetPeakMemory();
  const { used } = sn.memory();
  const outcomes = new Set();
  for (let round = 0; round < 900; round++) {
    sn.scope(() => parts.a.assign(sn.tensor([-5, -5])));
    const bytes = damages[round % 3]();
    await sn.loadSafetensors(bytes).then(sn.dispose, (error) => outcomes.add(error.code));
    const outcome = await sn.loadCheckpoint(bytes, parts).catch((error) => error);
    outcomes.add(outcome instanceof Error ? outcome.code : 'loaded');
    expect(list(parts.a)[0] === -5).toBe(outcome instanceof Error);
  }
  expect(outcomes).toEqual(new Set(['INVALID_ARGUMENT', 'loaded']));
  expect(sn.memory().peak - used).toBeLessThan(2 ** 16);
});
