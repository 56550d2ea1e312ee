import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { AutoModelForCausalLM, env, Tensor } from '@huggingface/transformers';
import { configure, findRuntime } from '@sinter/runtime';
import * as ort from 'onnxruntime-node';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { explain } from '../index.js';
import { DECODER_CONFIG, decoder } from '../testing/decoder.js';
import { floats, model, node, onHost } from '../testing/models.js';
import { takeOverSessions } from './sessions.js';

takeOverSessions(ort);
configure({ precision: 'fp32' });
afterEach(() => {
  vi.restoreAllMocks();
  configure({ strict: false, logModels: false });
});

const inputs = { x: { type: 'float32', dims: [32] } };
const DOUBLER = model({ inputs, nodes: [node('Add', ['x', 'x'], 'present.0.key')], outputs: ['present.0.key'] });
const MIXED = model({ inputs, nodes: [node('Relu', 'x', 'r'), onHost('r', 'y')] });
const x = floats(new Array(32).fill(3));
const create = (...args) => ort.InferenceSession.create(...args);
const double = async (session, x) => (await session.run({ x }))['present.0.key'];

function isOnSinter(session) {
  try {
    return explain(session).nodes.length > 0;
  } catch {
    return false;
  }
}

test.each([
  [undefined, true],
  [{ executionProviders: [] }, true],
  [{ executionProviders: ['cpu'] }, true],
  [{ executionProviders: [{ name: 'cuda', deviceId: 0 }, 'cpu'] }, true],
  [{ executionProviders: ['sinter'] }, true],
  [{ executionProviders: ['other', 'cpu'] }, false],
  [{ executionProviders: ['cpu'], extra: { sinter: 'off' } }, false],
])('a session with the options %j is on Sinter: %s', async (options, expected) => {
  vi.spyOn(console, 'warn').mockImplementation(() => {});
  const session = await create(DOUBLER, options);
  expect([isOnSinter(session), (await double(session, x)).data[31]]).toEqual([expected, 6]);
});

test('a model may be a span of an ArrayBuffer', async () => {
  const { buffer } = Uint8Array.of(9, ...DOUBLER, 9);
  expect(isOnSinter(await create(buffer, 1, DOUBLER.length, {}))).toBe(true);
  expect(isOnSinter(await create(buffer.slice(0, -1), 1))).toBe(true);
  await expect(create(DOUBLER, 5)).rejects.toThrow("'options' must be an object");
});

test('a cache stays on the device until it is read, or fed to a stock session', async () => {
  const [session, stock] = [await create(DOUBLER), await create(DOUBLER, { extra: { sinter: 'off' } })];
  const once = await double(session, x);
  const twice = await double(session, once);
  expect([once.location, twice.location]).toEqual(['gpu-buffer', 'gpu-buffer']);
  const before = findRuntime().stats().memory.used;
  twice.data[0] = 1;
  expect(findRuntime().stats().memory.used).toBeLessThan(before);
  expect([...(await double(session, twice)).data.subarray(0, 2)]).toEqual([2, 24]);
  expect((await double(stock, once)).data[0]).toBe(12);
});

test('a model that Sinter cannot load runs as it would have, after a warning, unless that is forbidden', async () => {
  const warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const options = { extra: { session: { use_env_allocators: '1' } } };
  const session = await create(DOUBLER, options);
  expect([isOnSinter(session), (await double(session, x)).data[0]]).toEqual([false, 6]);
  await expect(create(DOUBLER.subarray(0, 20))).rejects.toThrow(/protobuf parsing failed/i);
  expect(warnings.mock.calls).toEqual([
    [expect.stringContaining('use_env_allocators'), { code: 'SINTER_MODEL_NOT_LOADED' }],
  ]);
  configure({ strict: true });
  await expect(create(DOUBLER, options)).rejects.toMatchObject({ code: 'UNSUPPORTED' });
});

test('logModels gives a line for each model', async () => {
  const written = vi.spyOn(process.stderr, 'write').mockImplementation(() => true);
  await create(MIXED);
  configure({ logModels: true });
  await create(MIXED);
  await create(MIXED, { extra: { sinter: 'off' } });
  expect(written.mock.calls.flat()).toEqual([
    expect.stringMatching(/^sinter: an ONNX model .* runs on .*; 1 of 2 nodes stay on the CPU \(Scaler\)\n$/),
    expect.stringMatching(/own providers: the session opts out\n$/),
  ]);
});

test("a transformers.js model generates on the device, and gives the stock session's tokens", async () => {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, 'onnx'));
  writeFileSync(join(folder, 'onnx/model.onnx'), decoder());
  writeFileSync(join(folder, 'config.json'), JSON.stringify(DECODER_CONFIG));
  env.allowRemoteModels = false;
  const load = (options) => AutoModelForCausalLM.from_pretrained(folder, { dtype: 'fp32', session_options: options });
  const row = (numbers) => new Tensor('int64', BigInt64Array.from(numbers, BigInt), [1, numbers.length]);
  const generate = async (model) =>
    (await model.generate({ input_ids: row([3, 14]), attention_mask: row([1, 1]), max_new_tokens: 8 })).tolist();
  const model = await load({});
  expect(await generate(model)).toEqual(await generate(await load({ extra: { sinter: 'off' } })));
  expect(explain(model).generate).toEqual({ loop: 'device' });
});
