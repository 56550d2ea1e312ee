// Small models with random weights, loaded by transformers.js.

import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { AutoModelForCausalLM, env, Tensor, WhisperForConditionalGeneration } from '@huggingface/transformers';
import { forTransformers } from '../index.js';
import { DECODER_CONFIG, decoder } from './decoder.js';
import { plainDecoder, WHISPER_CONFIG, WHISPER_GENERATION, whisperDecoder, whisperEncoder } from './plain-exports.js';

env.allowRemoteModels = false;

export const sinter = (options = {}) => forTransformers({ precision: 'fp32', strict: true, ...options });

async function load(Class, files, options) {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-'));
  try {
    mkdirSync(join(folder, 'onnx'));
    for (const [name, content] of Object.entries(files))
      writeFileSync(join(folder, name), name.endsWith('.json') ? JSON.stringify(content) : content);
    return await Class.from_pretrained(folder, { dtype: 'fp32', session_options: options });
  } finally {
    rmSync(folder, { recursive: true });
  }
}

const DECODERS = { fused: decoder(), plain: plainDecoder(), mixed: plainDecoder({ hasHostNode: true }) };

export const loadDecoder = (options = {}, kind = 'fused') =>
  load(AutoModelForCausalLM, { 'config.json': DECODER_CONFIG, 'onnx/model.onnx': DECODERS[kind] }, options);

const WHISPER = {
  'config.json': WHISPER_CONFIG,
  'generation_config.json': WHISPER_GENERATION,
  'onnx/encoder_model.onnx': whisperEncoder(),
  'onnx/decoder_model_merged.onnx': whisperDecoder(),
};

export const loadWhisper = (options = {}) => load(WhisperForConditionalGeneration, WHISPER, options);

/** Rows of tokens, padded on the left. */
export function promptOf(...rows) {
  const length = Math.max(...rows.map((row) => row.length));
  const padded = (lists) => {
    const all = lists.flatMap((row) => [...new Array(length - row.length).fill(0), ...row]);
    return new Tensor('int64', BigInt64Array.from(all, BigInt), [rows.length, length]);
  };
  return { input_ids: padded(rows), attention_mask: padded(rows.map((row) => row.map(() => 1))) };
}
