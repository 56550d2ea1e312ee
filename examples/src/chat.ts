// Chats with SmolLM2-135M-Instruct, from its safetensors. Each line of input is a message, and the reply is streamed.
//
//   node examples/dist/chat.js [FOLDER] [--bits 4|8] [--dtype float16] [--temperature 0.3] [--top-p 0.9] [--tokens 512]
//     [--seed N] [--system TEXT]
//
// FOLDER holds another model of Llama's design. Without it, the model is downloaded once: 271 MB.

import { createInterface } from 'node:readline';
import { parseArgs } from 'node:util';
import * as sn from '@sinter/tensor';
import { smolLmFolder } from './smollm/download.js';
import { loadLlama } from './smollm/model.js';
import { loadTokenizer, type Message } from './smollm/tokenizer.js';

const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    bits: { type: 'string' },
    dtype: { type: 'string', default: 'float16' },
    temperature: { type: 'string', default: '0.3' },
    'top-p': { type: 'string', default: '0.9' },
    tokens: { type: 'string', default: '512' },
    seed: { type: 'string' },
    system: { type: 'string' },
  },
});
const [temperature, topP, maxTokens] = [flags.temperature, flags['top-p'], flags.tokens].map(Number);
if (!(Number.isInteger(maxTokens) && maxTokens > 0)) throw new Error('--tokens takes a whole number, one or more.');
if (flags.seed !== undefined) sn.random.seed(Number(flags.seed));

const folder = positionals[0] ?? (await smolLmFolder());
const tokenizer = await loadTokenizer(folder);
const model = await loadLlama(folder, flags.dtype as sn.DType);
if (flags.bits !== undefined) sn.nn.quantizeLinears(model, { bits: Number(flags.bits) as 4 | 8 });
const { num_hidden_layers: layers, max_position_embeddings: context, eos_token_id } = model.config;
const ends = [eos_token_id].flat();

/** Adds tokens [1, length] to the cache, and draws the next one as [1, 1]. One program serves every later token. */
const next = sn.compile((tokens: sn.Tensor, cache: sn.KVCache) => {
  const logits = model.lm_head.forward(model.states(tokens, cache).slice(1, -1));
  return sn.sample(logits, { temperature, topP });
});

const cache = new sn.KVCache(layers);
/** The tokens that the cache holds. */
let cached: number[] = [];

/** The tokens of a reply. The start of the prompt that the cache already holds is not computed again. */
async function* replyTo(prompt: readonly number[]): AsyncGenerator<number> {
  const shared = prompt.findIndex((token, i) => token !== cached[i] || i === prompt.length - 1);
  cache.truncate(shared);
  cached = [...prompt];
  let token = sn.scope(() => next(sn.tensor([prompt.slice(shared)], { dtype: 'int32' }), cache));
  for (let left = Math.min(maxTokens, context - prompt.length); left > 0; left--) {
    using drawn = token;
    // The next token is queued before this one arrives, so the GPU never waits for JavaScript.
    const arriving = drawn.item();
    if (left > 1) token = next(drawn, cache);
    const id = await arriving;
    if (left > 1) cached.push(id);
    if (ends.includes(id)) break;
    yield id;
  }
  token.dispose();
}

/** A model's output is not to be trusted with a terminal's control codes. */
const printable = (text: string): string => text.replace(/[^\P{Cc}\n\t]/gu, '�');

/** Prints a reply as it comes, and gives its text. */
async function stream(tokens: AsyncIterable<number>): Promise<string> {
  let [reply, waiting]: [string, number[]] = ['', []];
  const print = (text: string): void => {
    process.stdout.write(printable(text));
    [reply, waiting] = [reply + text, []];
  };
  for await (const token of tokens) {
    waiting.push(token);
    const text = tokenizer.decode(waiting);
    // A character may be split between tokens.
    if (!text.endsWith('�')) print(text);
  }
  print(tokenizer.decode(waiting));
  console.log();
  return reply;
}

const messages: Message[] = flags.system === undefined ? [] : [{ role: 'system', content: flags.system }];
const ask = (): unknown => process.stdin.isTTY && process.stdout.write('> ');
ask();
for await (const content of createInterface(process.stdin)) {
  const question: Message = { role: 'user', content };
  const prompt = tokenizer.prompt([...messages, question]);
  if (prompt.length >= context) console.error(`The conversation would pass the model's ${context} tokens.`);
  else if (content.trim()) messages.push(question, { role: 'assistant', content: await stream(replyTo(prompt)) });
  ask();
}
