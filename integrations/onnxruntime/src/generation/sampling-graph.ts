// The graph that turns a step's logits into the next step's tokens.

import {
  add,
  and,
  cast,
  type DType,
  div,
  equal,
  exp,
  type Graph,
  iota,
  less,
  lessEqual,
  log,
  max,
  narrow,
  not,
  or,
  parameter,
  reshape,
  sampleTokens,
  sub,
  sum,
  type TensorType,
  type Value,
  where,
  withPenalty,
  withTokens,
} from '@sinter/core';
import type { Timestamps } from './logits-rules.js';

/** All that a sampling program is compiled for. */
export interface SamplingForm {
  /** [rows, 1, vocabulary]. */
  readonly logits: TensorType;
  readonly tokenType: DType;
  /** Without it, the choice is greedy. */
  readonly draw?: { readonly topK: number; readonly hasTopP: boolean };
  readonly hasPenalty: boolean;
  readonly hasOverrides: boolean;
  readonly timestamps?: Omit<Timestamps, 'start'>;
}

/** The graph's inputs, in order. Those that its form has no use for are left out. */
export const SAMPLING_INPUTS = ['logits', 'settings', 'key', 'seen', 'overrides', 'last', 'previous'] as const;

export type SamplingInputs = Partial<Record<(typeof SAMPLING_INPUTS)[number], Value>>;

/** Whisper's rules: times come in pairs, and a time is next when all times together are likelier than any word. */
function withTimestampRules(x: Value, last: Value, previous: Value, { first, endOfText }: Omit<Timestamps, 'start'>) {
  const tokens = iota(x.dims[1]);
  const [isTime, wasTime, wasPair] = [tokens, last, previous].map((each) => lessEqual(first, each));
  const barred = and(wasTime, or(and(wasPair, isTime), and(not(wasPair), less(tokens, endOfText))));
  const paired = where(barred, -Infinity, x);
  const times = narrow(paired, 1, first, x.shape[1] - first);
  const best = max(times, [1], true);
  const together = add(log(sum(exp(sub(times, best)), [1], true)), best);
  const mustBeTime = less(max(narrow(paired, 1, 0, first), [1], true), together);
  return where(and(mustBeTime, not(isTime)), -Infinity, paired);
}

/** It gives the tokens as [rows, 1], and under a penalty the tokens seen with them. `settings` are as in `Sampler`. */
export function samplingGraph({ logits, tokenType, draw, hasPenalty, hasOverrides, timestamps }: SamplingForm): Graph {
  const [rows, , vocabulary] = logits.shape;
  const given: SamplingInputs = {
    logits: parameter(logits),
    settings: parameter({ shape: [3], dtype: 'float32' }, 'scalar'),
    key: draw && parameter({ shape: [2], dtype: 'uint32' }, 'scalar'),
    seen: hasPenalty ? parameter({ shape: [rows, vocabulary], dtype: 'bool' }) : undefined,
    overrides: hasOverrides ? parameter({ shape: [vocabulary], dtype: 'float32' }) : undefined,
    last: timestamps && parameter({ shape: [rows, 1], dtype: tokenType }),
    previous: timestamps && parameter({ shape: [rows, 1], dtype: tokenType }),
  };
  const { key, seen, overrides, last, previous } = given;
  const [penalty, temperature, topP] = [0, 1, 2].map((at) => reshape(narrow(given.settings as Value, 0, at, 1), []));
  let x = cast(reshape(given.logits as Value, [rows, vocabulary]), 'float32');
  if (seen) x = withPenalty(x, seen, penalty);
  if (overrides) x = where(equal(overrides, overrides), overrides, x);
  if (draw || timestamps) x = div(x, temperature);
  if (timestamps) x = withTimestampRules(x, last as Value, previous as Value, timestamps);
  const tokens = sampleTokens(x, { key, topK: draw?.topK, topP: draw?.hasTopP ? topP : 1 });
  return {
    parameters: SAMPLING_INPUTS.flatMap((name) => given[name] ?? []),
    outputs: [reshape(cast(tokens, tokenType), [rows, 1]), ...(seen ? [withTokens(seen, tokens)] : [])],
  };
}
