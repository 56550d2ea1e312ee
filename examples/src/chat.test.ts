import { execFileSync } from 'node:child_process';
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as sn from '@sinter/tensor';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { smolLmFolder } from './smollm/download.js';
import { Llama, readJson } from './smollm/model.js';
import { loadTokenizer } from './smollm/tokenizer.js';

const CHAT = fileURLToPath(new URL('../dist/chat.js', import.meta.url));
const SMALL = {
  hidden_size: 16,
  intermediate_size: 16,
  num_hidden_layers: 2,
  num_attention_heads: 2,
  num_key_value_heads: 1,
  tie_word_embeddings: false,
};
const TOKENS = 4;

const folder = mkdtempSync(join(tmpdir(), 'sinter chat '));
afterAll(() => rmSync(folder, { recursive: true }));

let model;

// SmolLM2's tokenizer and design, with few and random weights.
beforeAll(async () => {
  const source = await smolLmFolder();
  for (const file of ['tokenizer.json', 'tokenizer_config.json']) copyFileSync(join(source, file), join(folder, file));
  const config = { ...(await readJson(source, 'config.json')), ...SMALL };
  writeFileSync(join(folder, 'config.json'), JSON.stringify(config));
  sn.random.seed(1);
  model = new Llama(config);
  // With large projections, what attention finds in the cache decides the tokens.
  for (const [name, weight] of Object.entries(model.state()))
    if (name.includes('self_attn')) weight.assign(weight.mul(4));
  await sn.saveSafetensors(join(folder, 'model.safetensors'), model.state());
}, 600_000);

const chat = (input, flags) =>
  execFileSync(process.execPath, [CHAT, folder, '--tokens', TOKENS, '--system', 'Hi', ...flags.split(' ')], {
    input,
    encoding: 'utf8',
  });

test('each reply is what the whole conversation gives with no cache', async () => {
  const tokenizer = await loadTokenizer(folder);
  const messages = [{ role: 'system', content: 'Hi' }];
  const questions = ['Où ?', 'Why?'];
  let expected = '';
  for (const content of questions) {
    messages.push({ role: 'user', content });
    const tokens = tokenizer.prompt(messages);
    const greedy = () =>
      model.lm_head.forward(model.states(sn.tensor([tokens], { dtype: 'int32' })).slice(1, -1)).argmax(-1);
    for (let i = 0; i < TOKENS; i++) tokens.push(sn.scope(greedy).dataSync()[0]);
    expect(new Set(tokens.slice(-TOKENS)).size).toBeGreaterThan(1);
    messages.push({ role: 'assistant', content: tokenizer.decode(tokens.slice(-TOKENS)) });
    // One of these replies has a carriage return, which must not reach a terminal.
    expected += `${messages.at(-1).content.replaceAll('\r', '�')}\n`;
  }
  expect(chat(`${questions.join('\r\n\r\n')}\n`, '--temperature 0 --dtype float32')).toBe(expected);
});

test('in 4 bits, a seed repeats its sampled reply', () => {
  const [first, again] = [1, 1].map((seed) => chat('Hello\n', `--bits 4 --top-p 1 --seed ${seed}`));
  expect(first.trim()).not.toBe('');
  expect(again).toBe(first);
});
