// What the works share: timing a model's `generate`, and checking what it chose and where it ran.

import type { PreTrainedModel, Tensor } from '@huggingface/transformers';
import * as sinter from '@sinter/onnxruntime';
import type { InferenceSession } from 'onnxruntime-node';
import type { Findings } from './job.js';

export interface Generated extends Pick<Findings, 'times' | 'memory' | 'programsCompiled'> {
  /** The prompt and the new tokens. */
  readonly ids: BigInt64Array;
}

export function usage(): Pick<Findings, 'memory' | 'programsCompiled'> {
  const { memory, programsCompiled } = sinter.stats();
  return { memory, programsCompiled };
}

/** A token's time runs from the one before it, or from the call, until the streamer has it. */
export async function timedGenerate(model: PreTrainedModel, request: object, tokens: number): Promise<Generated> {
  const arrivals: number[] = [];
  let atEnd = {};
  const streamer = {
    put() {
      // The first call brings the prompt.
      if (arrivals.push(performance.now()) > tokens) atEnd = usage();
    },
    end() {},
  };
  const start = performance.now();
  const output = await model.generate({
    ...request,
    max_new_tokens: tokens,
    do_sample: false,
    streamer: streamer as never,
  });
  arrivals[0] = start;
  if (arrivals.length !== tokens + 1) throw new Error(`the streamer got ${arrivals.length - 1} of ${tokens} tokens`);
  const times = arrivals.slice(1).map((at, i) => at - arrivals[i]);
  return { ...atEnd, times, ids: (output as Tensor).data as BigInt64Array };
}

/** Says so if the latest `generate` took the stock loop. */
export function loopProblems(model: PreTrainedModel): string[] {
  const { generate } = sinter.explain(model);
  return generate?.loop === 'device'
    ? []
    : [`generate took the stock loop: ${generate?.reason ?? 'it is not accelerated'}`];
}

/** Two logits that are each within the tolerance may swap when they are this many tolerances apart. */
const NEAR_TIE = 5;

/** Says so if a greedy token is further below the best logit than rounding explains. */
export function greedyProblem(logits: Float32Array, token: bigint, position: number, tolerance: number): string[] {
  let [best, squares] = [-Infinity, 0];
  for (const logit of logits) {
    best = Math.max(best, logit);
    if (Number.isFinite(logit)) squares += logit ** 2;
  }
  const shortfall = (best - logits[Number(token)]) / Math.sqrt(squares / logits.length);
  if (shortfall <= NEAR_TIE * tolerance) return [];
  return [`the token at ${position} is below the best logit by ${shortfall.toFixed(3)} of the logits' size`];
}

/** Names the operators that are not Sinter's. */
export function placementProblems(session: InferenceSession): string[] {
  const { nodes, device } = sinter.explain(session);
  if (nodes.length === 0) return [`Sinter took no node (${device})`];
  const left = new Set(nodes.flatMap(({ provider, op }) => (provider === 'sinter' ? [] : op)));
  return left.size > 0 ? [`left to the CPU provider: ${[...left].join(', ')}`] : [];
}
