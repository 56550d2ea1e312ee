// The examples' Llama in the tensor API, with random weights, driven as the chat example drives it.

import { Llama, type LlamaConfig } from '@sinter/examples/smollm/model';
import * as sn from '@sinter/tensor';
import { timed } from '../cases/onnx/sessions.js';
import { relativeError, TOLERANCES } from '../parity.js';
import { seededIds } from './conversation.js';
import { greedyProblem } from './generation.js';
import type { Findings, TensorJob } from './job.js';
import { type Decoder, FORMS, MAX_POSITIONS } from './models/architectures.js';
import { EPSILON } from './models/decoder-graph.js';
import { keptPositions } from './reference.js';
import { tablesOf } from './step-profile.js';

function modelOf({ architecture, form }: Decoder): Llama {
  const config: LlamaConfig = {
    model_type: 'llama',
    vocab_size: architecture.vocabulary,
    hidden_size: architecture.width,
    intermediate_size: architecture.hidden,
    num_hidden_layers: architecture.layers,
    num_attention_heads: architecture.heads,
    num_key_value_heads: architecture.kvHeads,
    max_position_embeddings: MAX_POSITIONS,
    rms_norm_eps: EPSILON,
    rope_theta: architecture.ropeTheta,
    tie_word_embeddings: false,
    eos_token_id: [],
  };
  sn.random.seed(1);
  const model = new Llama(config, FORMS[form].dtype);
  if (FORMS[form].quantized) sn.nn.quantizeLinears(model);
  sn.synchronize();
  return model;
}

export async function tensorWork({ decoder, prompt, tokens, profile }: TensorJob): Promise<Findings> {
  const { result: model, milliseconds: loaded } = await timed(async () => modelOf(decoder));
  const next = sn.compile((given: sn.Tensor, cache: sn.KVCache) => {
    const logits = model.lm_head.forward(model.states(given, cache).slice(1, -1));
    return { logits, token: sn.sample(logits, { temperature: 0 }) };
  });
  const tensorOf = (ids: readonly number[]): sn.Tensor => sn.tensor([ids], { dtype: 'int32' });
  using cache = new sn.KVCache(decoder.architecture.layers);
  const ids = Array.from(seededIds(decoder, prompt), Number);
  const kept = new Map<number, sn.Tensor | undefined>(
    keptPositions({ past: 0, length: tokens }).map((at) => [at, undefined]),
  );
  const times: number[] = [];
  let last = performance.now();
  let step = next(tensorOf(ids), cache);
  for (let i = 0; i < tokens; i++) {
    const { token, logits } = step;
    const arriving = token.item();
    step = next(token, cache);
    ids.push(await arriving);
    token.dispose();
    if (kept.has(i)) kept.set(i, logits);
    else logits.dispose();
    times.push(performance.now() - last);
    last += times[i];
  }
  const { memory, programsCompiled } = sn.stats();

  const errors: number[] = [];
  const problems: string[] = [];
  using whole = sn.scope(() => model.forward(tensorOf(ids.slice(0, -1))));
  for (const [at, logits] of kept) {
    const expected = (await sn.scope(() => whole.slice(1, prompt + at - 1, prompt + at).data())) as Float32Array;
    errors.push(relativeError(await (logits as sn.Tensor).data(), expected));
    problems.push(...greedyProblem(expected, BigInt(ids[prompt + at]), prompt + at, TOLERANCES.fp16));
  }
  const profiles = profile
    ? [
        tablesOf(
          `A token after ${cache.length}`,
          sn.profile(() => next(step.token, cache)),
        ),
      ]
    : [];
  next.dispose();
  model.dispose();
  return {
    times,
    loaded,
    memory,
    programsCompiled,
    error: Math.max(...errors),
    problems: problems.slice(0, 1),
    profiles,
  };
}
