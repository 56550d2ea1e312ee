import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { AutoModelForCausalLM, env, Tensor } from '@huggingface/transformers';
import { findRuntime } from '@sinter/runtime';
import { afterAll, expect, it, onTestFinished, vi } from 'vitest';
import { explain, forTransformers } from './index.js';
import { DECODER_CONFIG, decoder } from './testing/decoder.js';

env.allowRemoteModels = false;

const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
afterAll(() => rmSync(folder, { recursive: true }));
mkdirSync(join(folder, 'onnx'));
writeFileSync(join(folder, 'onnx/model.onnx'), decoder());
writeFileSync(join(folder, 'config.json'), JSON.stringify(DECODER_CONFIG));

const TOKENS = 12;

async function load(options) {
  const model = await AutoModelForCausalLM.from_pretrained(folder, { dtype: 'fp32', session_options: options });
  onTestFinished(() => model.dispose());
  return model;
}

async function generate(model) {
  const row = (numbers) => new Tensor('int64', BigInt64Array.from(numbers, BigInt), [1, numbers.length]);
  const request = { input_ids: row([3, 14, 15, 9]), attention_mask: row([1, 1, 1, 1]), max_new_tokens: TOKENS };
  return (await model.generate(request)).tolist()[0];
}

it("generates the CPU provider's tokens, with only the logits leaving the device and nothing left on it", async () => {
  const expected = await generate(await load({}));
  expect(new Set(expected.slice(4)).size).toBeGreaterThan(3);

  const runtime = findRuntime();
  const before = runtime.stats().memory.used;
  const model = await load(forTransformers({ precision: 'fp32', strict: true }));
  const reads = vi.spyOn(runtime, 'readInto');
  onTestFinished(() => vi.restoreAllMocks());
  expect(await generate(model)).toEqual(expected);
  expect(reads.mock.calls.map(([{ shape }]) => shape.at(-1))).toEqual(
    new Array(TOKENS).fill(DECODER_CONFIG.vocab_size),
  );
  expect(explain(model.sessions.model).steps).not.toEqual([]);
  await model.dispose();
  expect(runtime.stats().memory.used).toBe(before);
});
