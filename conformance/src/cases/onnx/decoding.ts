// GPT-2 with a KV cache that stays on the device: through a session, and through transformers.js.

import { forTransformers } from '@sinter/onnxruntime';
import * as ort from 'onnxruntime-node';
import { loadTransformers } from '../../frontends/transformers.js';
import { exported } from '../../models/exported.js';
import { relativeError } from '../../parity.js';
import { timingOf } from '../../timing.js';
import type { Case } from '../case.js';
import {
  type Feeds,
  longs,
  onCpuProvider,
  once,
  onSinter,
  seededTokens,
  stepsOf,
  timed,
  tinyNotes,
} from './sessions.js';

const PAST = 'past_key_values.';
const PRESENT = 'present.';

interface Generation {
  readonly prompt: number;
  readonly tokens: number;
}

/** Long enough for what does not depend on the length to be captured and tuned, and for V8 to optimise the compiler. */
const WARMING: Generation = { prompt: 160, tokens: 256 };

/** None of its lengths is met while warming. */
const TIMED: Generation = { prompt: 32, tokens: 96 };

function emptyCache({ inputMetadata }: ort.InferenceSession): Feeds {
  const entries = inputMetadata.flatMap((input) => {
    if (!input.isTensor || !input.name.startsWith(PAST)) return [];
    return [[input.name, new ort.Tensor('float32', [], input.shape.with(2, 0) as number[])]];
  });
  return Object.fromEntries(entries);
}

/**
 * Gives each step's logits and milliseconds, the prompt's first. The tokens are seeded instead of chosen, so that two
 * providers stay comparable where random weights leave near ties.
 */
async function decode(session: ort.InferenceSession, { prompt, tokens }: Generation) {
  const steps: { result: Float32Array; milliseconds: number }[] = [];
  let cache = emptyCache(session);
  const dropCache = (): void => {
    for (const tensor of Object.values(cache)) tensor.dispose();
  };
  async function step(past: number, length: number): Promise<Float32Array> {
    const positions = Array.from({ length }, (_, i) => past + i);
    const { logits, ...present } = await session.run({
      ...cache,
      input_ids: seededTokens([1, length], past),
      attention_mask: longs(new Array(past + length).fill(1), [1, past + length]),
      position_ids: longs(positions, [1, length]),
    });
    dropCache();
    cache = Object.fromEntries(Object.entries(present).map(([name, tensor]) => [name.replace(PRESENT, PAST), tensor]));
    return logits.data as Float32Array;
  }
  try {
    steps.push(await timed(() => step(0, prompt)));
    for (let token = 0; token < tokens; token++) steps.push(await timed(() => step(prompt + token, 1)));
    return steps;
  } finally {
    dropCache();
  }
}

/** Tokens a second are a mean: a stall every few tokens would not show in a median. */
const perToken = (steps: readonly { milliseconds: number }[]): number =>
  steps.slice(1).reduce((total, { milliseconds }) => total + milliseconds, 0) / (steps.length - 1);

const load = once(async ({ onGpu }) => {
  const { model } = await exported('gpt2', !onGpu);
  return { model, expected: await onCpuProvider(model, (session) => decode(session, TIMED)) };
});

export const DECODING: Case = {
  name: 'decode-gpt2-onnxruntime-tf32',
  precision: 'tf32',
  needsGpu: true,
  peer: { case: 'decode-gpt2-1-tf32', way: 'eager' },
  goal: { against: 'peer', ratio: 2 },
  prepare: load,
  async measure(context) {
    const { model, expected } = await load(context);
    async function run(session: ort.InferenceSession) {
      const warming = await decode(session, WARMING);
      const [first, again] = [await decode(session, TIMED), await decode(session, TIMED)];
      const errors = [first, again].flatMap((steps) =>
        steps.map(({ result }, i) => relativeError(result, expected[i].result)),
      );
      const [cold, fresh, repeated] = [warming, first, again].map((steps) => (1000 / perToken(steps)).toFixed(0));
      const note = `decode-gpt2 is the mean time of a token at new lengths: ${fresh} tokens a second, and ${repeated} when they come again. The session's first ${WARMING.tokens} came at ${cold}, compiling and tuning included.`;
      const notes = [...tinyNotes(context), note];
      return { error: Math.max(...errors), time: timingOf([perToken(first)]), notes, steps: stepsOf(session, context) };
    }
    return onSinter(model, run, /^present\./);
  },
};

/** The logits of each step of `generate` on the tiny GPT-2, and where its cache was at the end. */
async function generate(folder: string, options: ort.InferenceSession.SessionOptions) {
  const { AutoModelForCausalLM, LogitsProcessor, LogitsProcessorList, Tensor } = await loadTransformers();
  const logits: number[] = [];
  class Recorder extends LogitsProcessor {
    override _call(tokens: bigint[][], scores: InstanceType<typeof Tensor>) {
      const data = scores.data as Float32Array;
      for (const score of data) logits.push(score);
      // The choice is forced, so that a near tie cannot send two providers different ways.
      data[1000 + tokens[0].length] = 1e9;
      return scores;
    }
  }
  const processors = new LogitsProcessorList();
  processors.push(new Recorder());
  const model = await AutoModelForCausalLM.from_pretrained(folder, { dtype: 'fp32', session_options: options });
  try {
    const request = {
      input_ids: new Tensor('int64', seededTokens([1, 5], 1).data, [1, 5]),
      attention_mask: new Tensor('int64', new BigInt64Array(5).fill(1n), [1, 5]),
      max_new_tokens: 4,
      logits_processor: processors,
      return_dict_in_generate: true,
    };
    const { result, milliseconds } = await timed(() => model.generate(request));
    const cache = Object.values((result as { past_key_values: Feeds }).past_key_values);
    const locations = cache.map(({ location }) => location);
    for (const tensor of cache) tensor.dispose();
    return { logits, locations, milliseconds };
  } finally {
    await model.dispose();
  }
}

export const GENERATION: Case = {
  name: 'generate-tiny-gpt2-transformers-tf32',
  precision: 'tf32',
  needsGpu: true,
  prepare: () => loadTransformers().then(() => exported('gpt2', true)),
  async measure() {
    const { folder } = await exported('gpt2', true);
    const expected = await generate(folder, {});
    const { logits, locations, milliseconds } = await generate(folder, forTransformers({ strict: true }));
    const stayed = locations.length > 0 && locations.every((location) => location === 'gpu-buffer');
    return {
      error: relativeError(logits, expected.logits),
      time: timingOf([milliseconds]),
      problems: stayed ? [] : [`the KV cache did not stay on the device (${locations})`],
      notes: ['generate-tiny-gpt2 is timed once, compiling included.'],
    };
  },
};
