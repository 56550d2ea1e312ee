import { Template } from '@huggingface/jinja';
import { Tokenizer } from '@huggingface/tokenizers';
import { readJson } from './model.js';

export interface Message {
  readonly role: 'system' | 'user' | 'assistant';
  readonly content: string;
}

export interface ChatTokenizer {
  encode(text: string): number[];
  decode(tokens: readonly number[]): string;
  /** The tokens of a conversation, ending where the assistant's next reply begins. */
  prompt(messages: readonly Message[]): number[];
}

/** The tokenizer whose `tokenizer.json` and `tokenizer_config.json` are in a folder. */
export async function loadTokenizer(folder: string): Promise<ChatTokenizer> {
  const config = await readJson<{ chat_template: string }>(folder, 'tokenizer_config.json');
  const tokenizer = new Tokenizer(await readJson(folder, 'tokenizer.json'), config);
  const template = new Template(config.chat_template);
  const encode = (text: string): number[] => tokenizer.encode(text, { add_special_tokens: false }).ids;
  return {
    encode,
    decode: (tokens) => (tokens.length > 0 ? tokenizer.decode([...tokens]) : ''),
    prompt: (messages) => encode(template.render({ messages, add_generation_prompt: true })),
  };
}
