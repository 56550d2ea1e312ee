// One call of `generate` on the device, from the stock loop's first feeds to the result that it would give.

import { invalid, quoted } from '@sinter/core';
import type { Tensor } from 'onnxruntime-node';
import type { DeviceSession, Handler } from '../handler.js';
import { Decoder, refusalOf } from './decoder.js';
import type { GenerateOptions, Library, Model } from './library.js';
import { LogitsRules } from './logits-rules.js';
import { generateTokens } from './loop.js';
import { Sampler } from './sampler.js';
import type { Start } from './takeover.js';

export interface Request {
  readonly model: Model;
  readonly handler: Handler;
  readonly library: Library;
  readonly options: GenerateOptions;
}

export function checkSeed({ seed }: GenerateOptions): void {
  if (seed !== undefined && !(Number.isInteger(seed) && seed >= 0 && seed < 2 ** 32))
    invalid('generate', `seed must be a whole number from 0 to ${2 ** 32 - 1}, not ${quoted(seed)}`);
}

/** Starts generating, or else says why the device cannot. */
export function generateOnDevice(request: Request, start: Start): Promise<unknown> | string {
  const { model, handler, library } = request;
  const { config, feeds, processors, sequences } = start;
  if (!config || !processors || !sequences) return 'its loop is not the one that Sinter knows';
  if (config.num_beams > 1) return 'num_beams is above 1';
  if (config.output_attentions && config.return_dict_in_generate)
    return 'the attentions of each step are to be returned';
  const rules = LogitsRules.of(library, processors);
  if (typeof rules === 'string') return rules;
  return refusalOf(handler, feeds, model.config.is_encoder_decoder === true) ?? run(request, start, rules);
}

async function run({ handler, library, options }: Request, start: Start, rules: LogitsRules): Promise<unknown> {
  const { config, feeds, sequences, stops } = start;
  const { streamer, past_key_values: givenCache } = options;
  const session = handler.onDevice as DeviceSession;
  // Version 4 has a generator that users can seed.
  const seed = options.seed ?? (config.do_sample ? Math.floor((library.random ?? Math).random() * 2 ** 32) : 0);
  const sampler = new Sampler(session, rules, config, sequences, 'int64', seed);
  const decoder = new Decoder(handler, feeds);
  const cache = await generateTokens(session.runtime, decoder, sampler, {
    maxSteps: (config.max_length ?? Infinity) - sequences[0].length,
    keepsCache: config.return_dict_in_generate || givenCache?.update !== undefined,
    take(tokens) {
      for (let row = 0; row < sequences.length; row++) sequences[row].push(tokens[row]);
      streamer?.put(sequences.map((_, row) => [tokens[row]]));
      return stops(sequences).every(Boolean);
    },
  }).finally(() => {
    decoder.dispose();
    sampler.dispose();
  });

  const presents = await session.tensorsOf(cache);
  const entries: Record<string, object> = Object.create(null);
  for (const [present, past] of decoder.cacheNames)
    if (presents[present]) entries[past] = new library.Tensor(presents[present] as Tensor);
  givenCache?.update?.(entries);
  streamer?.end();
  const result = new library.Tensor('int64', sequences.flat(), [sequences.length, sequences[0].length]);
  if (!config.return_dict_in_generate) return result;
  const { DynamicCache } = library;
  const past = givenCache?.update ? givenCache : DynamicCache ? new DynamicCache(entries) : entries;
  return { sequences: result, past_key_values: past };
}
