// Whisper's real graphs, as transformers.js drives them, on two chunks of sound.

import type { PreTrainedModel, Tensor } from '@huggingface/transformers';
import { accelerate, forTransformers } from '@sinter/onnxruntime';
import * as ort from 'onnxruntime-node';
import { noise } from '../benchmarks/noise.js';
import { timed, timeOf } from '../cases/onnx/sessions.js';
import { loadTransformers } from '../frontends/transformers.js';
import { relativeError, TOLERANCES } from '../parity.js';
import { type Feeds, idsOf, rowOf } from './conversation.js';
import { greedyProblem, loopProblems, placementProblems, timedGenerate } from './generation.js';
import type { Findings, StepProfile, WhisperJob } from './job.js';
import { keptPositions } from './reference.js';
import { stepProfile } from './step-profile.js';

/** Thirty seconds of log-mel frames. */
const CHUNK = [1, 80, 3000];

/** Nothing ends the text early, and every token may be chosen. */
const SETTINGS = { language: 'en', eos_token_id: null, suppress_tokens: null, begin_suppress_tokens: null };

const featuresOf = (seed: number): Feeds => ({
  input_features: new ort.Tensor('float32', noise(CHUNK[1] * CHUNK[2], seed), CHUNK),
});

/** Accelerated `generate` asks for the same one output. */
async function encoded(model: PreTrainedModel, features: Feeds): Promise<ort.Tensor> {
  const { last_hidden_state: states }: Feeds = await model.sessions.model.run(features, ['last_hidden_state']);
  await states.getData();
  return states;
}

/** The decoder's feeds. With the results of an earlier run, they take the branch that has a cache. */
function decoderFeeds(session: ort.InferenceSession, states: ort.Tensor, ids: BigInt64Array, earlier?: Feeds): Feeds {
  const cache = session.inputMetadata.flatMap((input) => {
    if (!input.isTensor || !input.name.startsWith('past_key_values')) return [];
    const [, heads, , headDim] = input.shape as number[];
    const present = earlier?.[input.name.replace('past_key_values', 'present')];
    return [[input.name, present ?? new ort.Tensor('float32', [], [1, heads, 0, headDim])]];
  });
  return {
    ...Object.fromEntries(cache),
    input_ids: idsOf(ids),
    encoder_hidden_states: states,
    use_cache_branch: new ort.Tensor('bool', [earlier !== undefined], [1]),
  };
}

/** The logits of all but the last token at once, and of the last from the cache. */
async function logitsOf(model: PreTrainedModel, features: Feeds, ids: BigInt64Array) {
  const [session, states] = [model.sessions.decoder_model_merged, await encoded(model, features)];
  const first: Feeds = await session.run(decoderFeeds(session, states, ids.slice(0, -1)));
  const tokenFeeds = decoderFeeds(session, states, ids.slice(-1), first);
  const { logits: last }: Feeds = await session.run(tokenFeeds);
  return { at: (i: number) => (i < ids.length - 1 ? rowOf(first.logits, i) : rowOf(last, 0)), tokenFeeds };
}

export async function whisperWork({ folder, tokens, profile }: WhisperJob): Promise<Findings> {
  const transformers = await loadTransformers();
  const load = (session_options: ort.InferenceSession.SessionOptions) =>
    transformers.WhisperForConditionalGeneration.from_pretrained(folder, { dtype: 'fp32', session_options });
  const { result: model, milliseconds: loaded } = await timed(() => load(forTransformers()));
  accelerate(model);
  const chunks = [featuresOf(1), featuresOf(2)];
  const transcribe = ({ input_features }: Feeds) => {
    const inputs: Tensor = new transformers.Tensor('float32', input_features.data, CHUNK);
    return timedGenerate(model, { ...SETTINGS, inputs }, tokens);
  };
  await transcribe(chunks[0]);
  const { ids, ...findings } = await transcribe(chunks[1]);
  await encoded(model, chunks[0]);
  const encoder = await timeOf(() => encoded(model, chunks[1]));

  const stock = await load({});
  const given = ids.slice(0, -1);
  const [own, expected] = [await logitsOf(model, chunks[1], given), await logitsOf(stock, chunks[1], given)];
  const positions = keptPositions({ past: 0, length: tokens }).map((at) => given.length - tokens + at);
  const error = Math.max(...positions.map((at) => relativeError(own.at(at), expected.at(at))));
  const choices = positions.flatMap((at) => greedyProblem(expected.at(at), ids[at + 1], at + 1, TOLERANCES.tf32));
  const problems = [
    ...choices.slice(0, 1),
    ...loopProblems(model),
    ...Object.values(model.sessions).flatMap(placementProblems),
  ];
  const profiles: StepProfile[] = [];
  if (profile) {
    profiles.push(await stepProfile('The encoder, with all its outputs', model.sessions.model, chunks[1]));
    profiles.push(await stepProfile('A token', model.sessions.decoder_model_merged, own.tokenFeeds));
  }
  await Promise.all([model.dispose(), stock.dispose()]);
  return { ...findings, loaded, encoder, error, problems, profiles };
}
