import { execFile } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as sn from '@sinter/tensor';
import { afterAll, expect, test } from 'vitest';
import { Llama } from './smollm/model.js';

const folder = mkdtempSync(join(tmpdir(), 'sinter lora '));
afterAll(() => rmSync(folder, { recursive: true }));

const config = {
  model_type: 'llama',
  vocab_size: 4,
  hidden_size: 8,
  intermediate_size: 8,
  num_hidden_layers: 2,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  rms_norm_eps: 1e-5,
  rope_theta: 1e4,
  tie_word_embeddings: false,
  eos_token_id: 3,
};
const tokenizer = {
  added_tokens: [],
  normalizer: null,
  pre_tokenizer: null,
  post_processor: null,
  decoder: null,
  model: { type: 'BPE', vocab: { a: 0, b: 1, c: 2 }, merges: [] },
};

test('LoRA learns from lines of many lengths, and saves only the adapter', async () => {
  const files = { config, tokenizer, tokenizer_config: { chat_template: '' } };
  for (const [name, contents] of Object.entries(files))
    writeFileSync(join(folder, `${name}.json`), JSON.stringify(contents));
  sn.random.seed(0);
  await sn.saveSafetensors(join(folder, 'model.safetensors'), new Llama(config).state());
  writeFileSync(join(folder, 'text'), '\ufeffabc\r\nabcabc\r\n\r\nabca\r\nabcab\r\nabcabcabc\r\n');

  const script = fileURLToPath(new URL('../dist/lora.js', import.meta.url));
  const flags = '--steps 10 --batch 2 --rank 2 --rate 0.05'.split(' ');
  const paths = ['--model', folder, '--save', join(folder, 'adapter'), join(folder, 'text')];
  const { stdout } = await promisify(execFile)(process.execPath, [script, ...flags, ...paths]);
  expect(stdout).toMatch(/^Llama: [\d,]+ parameters, 112 trainable\n/);
  const [first, last] = [...stdout.matchAll(/loss ([\w.]+)/g)].map(([, loss]) => Number(loss));
  expect(last).toBeLessThan(0.9 * first);

  const adapter = await sn.loadSafetensors(join(folder, 'adapter/adapter_model.safetensors'));
  expect(Object.keys(adapter)).toHaveLength(8);
  expect(
    await adapter['base_model.model.model.layers.0.self_attn.v_proj.lora_B.weight'].abs().min().item(),
  ).toBeGreaterThan(0);
  expect(JSON.parse(readFileSync(join(folder, 'adapter/adapter_config.json'), 'utf8'))).toMatchObject({
    r: 2,
    lora_alpha: 4,
  });
});
