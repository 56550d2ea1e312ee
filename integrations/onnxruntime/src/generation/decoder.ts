// A decoder's inputs from one step to the next. The first step's are those that transformers.js made.

import type { Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import type { SessionHandler } from 'onnxruntime-node';
import type { DecoderSteps } from '../decoder-steps.js';
import { after, type Eventually } from '../eventually.js';
import { releaseAll } from '../executor.js';
import type { DeviceSession, Handler } from '../handler.js';
import type { Caches } from '../programs/step-loop.js';
import { type Want, Wants } from '../selection.js';

const CHANGING = ['input_ids', 'attention_mask', 'position_ids', 'use_cache_branch'];
const FIXED = ['encoder_hidden_states', 'encoder_attention_mask', 'num_logits_to_keep'];

/** An output that the next step takes as an input, by their places. */
interface CacheEntry {
  readonly input: number;
  readonly output: number;
  /** The encoder's keys and values are computed by the first step. Later steps give nothing or the same for them. */
  readonly isFixed: boolean;
}

const knownCaches = new WeakMap<Handler, CacheEntry[]>();

const cacheOf = (handler: Handler): CacheEntry[] =>
  knownCaches.get(handler) ?? (knownCaches.set(handler, findCache(handler)).get(handler) as CacheEntry[]);

function findCache({ inputNames, outputNames }: Handler): CacheEntry[] {
  const places = new Map(inputNames.map((name, i) => [name, i]));
  return outputNames.flatMap((name, output) => {
    const [input] = ['past_key_values', 'past'].flatMap((past) => places.get(name.replace(/^present/, past)) ?? []);
    return name.startsWith('present') && input !== undefined
      ? { input, output, isFixed: name.includes('encoder') }
      : [];
  });
}

const rowsOf = ({ data, dims }: SessionHandler.FeedsType[string]): BigInt64Array[] =>
  Array.from({ length: dims[0] }, (_, row) => (data as BigInt64Array).subarray(row * dims[1], (row + 1) * dims[1]));

/**
 * The position of each row's next token: how many its mask keeps, from wherever the model starts to count. It is absent
 * if the prompt's positions do not follow from the mask in that way.
 */
function nextPositionsOf({ attention_mask, position_ids }: SessionHandler.FeedsType): bigint[] | undefined {
  const [masks, positions] = [rowsOf(attention_mask), rowsOf(position_ids)];
  const counts = masks.map((mask) => mask.reduce((a, b) => a + b, 0n));
  const starts = new Set(
    masks.flatMap((mask, row) => (mask.at(-1) ? (positions[row].at(-1) as bigint) + 1n - counts[row] : [])),
  );
  const [start] = starts;
  return starts.size === 1 && (start === 0n || start === 1n) ? counts.map((count) => count + start) : undefined;
}

/** Why the inputs of later steps cannot be made from these, if so. */
export function refusalOf(handler: Handler, feeds: SessionHandler.FeedsType, hasEncoder: boolean): string | undefined {
  const { inputNames, outputNames } = handler;
  const cache = new Set(cacheOf(handler).map(({ input }) => input));
  const known = [...CHANGING.filter((name) => !hasEncoder || name !== 'attention_mask'), ...FIXED];
  const unknown = inputNames.find((name, i) => !known.includes(name) && !cache.has(i));
  if (unknown !== undefined) return `the decoder has the input '${unknown}'`;
  if (cache.size === 0) return 'the decoder has no cache';
  if (!feeds.input_ids || !outputNames.includes('logits')) return 'the decoder does not turn input_ids into logits';
  const isList = (name: string): boolean =>
    !feeds[name] || (feeds[name].type === 'int64' && feeds[name].dims.length === 2 && feeds[name].location === 'cpu');
  const odd = CHANGING.slice(0, 3).find((name) => !isList(name));
  if (odd) return `'${odd}' is not an int64 matrix on the host`;
  const hasPositions = !feeds.position_ids || (feeds.attention_mask && nextPositionsOf(feeds));
  return hasPositions ? undefined : 'position_ids do not follow from the attention_mask';
}

/** Runs the steps of one `generate`. */
export class Decoder {
  private readonly runtime: Runtime;
  private readonly session: DeviceSession;
  /** Those of the next step, each held. */
  private readonly inputs: Value[];
  private readonly places: ReadonlyMap<string, number>;
  private readonly entries: readonly CacheEntry[];
  private readonly logits: number;
  private readonly masks: readonly BigInt64Array[] | undefined;
  private readonly positions: bigint[] | undefined;
  /** The entries that the coming step computes, and what it wants of its outputs. */
  private plan: { readonly entries: readonly CacheEntry[]; readonly wants: Wants };
  /** While this is set, it holds the caches, and their places among `inputs` are empty. */
  private loop: { readonly steps: DecoderSteps; caches: Caches } | undefined;
  private steps = 0;
  private scratch = new BigInt64Array(0);

  constructor(
    private readonly handler: Handler,
    feeds: SessionHandler.FeedsType,
  ) {
    this.session = handler.onDevice as DeviceSession;
    this.runtime = this.session.runtime;
    this.places = new Map(handler.inputNames.map((name, i) => [name, i]));
    this.entries = cacheOf(handler);
    this.logits = handler.outputNames.indexOf('logits');
    this.masks = feeds.attention_mask && rowsOf(feeds.attention_mask).map((row) => row.slice());
    this.positions = feeds.position_ids && nextPositionsOf(feeds);
    this.inputs = this.session.hold(feeds);
    const computed = this.entries.filter(({ input, isFixed }) => !isFixed || this.inputs[input].size === 0);
    this.plan = this.planFor(computed, feeds.input_ids.dims[1] === 1 ? 'all' : 'last');
  }

  /** Queues a step on the prompt, or else on `tokens`. It gives the logits of the last position, held. */
  step(tokens?: Value): Eventually<Value> {
    if (tokens) this.advance(tokens);
    const logits = tokens && this.stepInLoop();
    if (logits) return logits;
    return after(this.session.queue(this.inputs, this.plan.wants), (outputs) => {
      for (const { input, output } of this.plan.entries) this.replace(input, outputs[output] as Value);
      return outputs[this.logits] as Value;
    });
  }

  /** The cache as the latest step left it, held, in the places of the model's outputs. */
  cache(): (Value | undefined)[] {
    this.closeLoop();
    const outputs = new Array<Value | undefined>(this.handler.outputNames.length).fill(undefined);
    for (const { input, output } of this.entries) outputs[output] = this.runtime.hold(this.inputs[input]);
    return outputs;
  }

  /** The name of the input that each of the cache's outputs feeds. */
  get cacheNames(): [present: string, past: string][] {
    const { inputNames, outputNames } = this.handler;
    return this.entries.map(({ input, output }) => [outputNames[output], inputNames[input]]);
  }

  dispose(): void {
    releaseAll(this.runtime, [...this.inputs, this.loop?.caches.anchor]);
  }

  private stepInLoop(): Value | undefined {
    const { runtime, inputs } = this;
    if (!this.loop) {
      this.loop = this.session.openSteps(inputs, this.plan.wants);
      for (const { input } of this.loop?.steps.pairs ?? []) {
        runtime.release(inputs[input]);
        delete inputs[input];
      }
    }
    const stepped = this.loop?.steps.step(this.loop.caches, inputs);
    if (!this.loop || !stepped) return void this.closeLoop();
    runtime.release(this.loop.caches.anchor);
    this.loop.caches = stepped.caches;
    return stepped.outputs[this.logits];
  }

  private closeLoop(): void {
    if (!this.loop) return;
    const { steps, caches } = this.loop;
    for (const [i, { input }] of steps.pairs.entries()) this.inputs[input] = caches.loop.valueOf(caches, i);
    this.runtime.release(caches.anchor);
    this.loop = undefined;
  }

  private planFor(entries: readonly CacheEntry[], logits: Want): Decoder['plan'] {
    const each = new Array<Want>(this.handler.outputNames.length).fill('none');
    for (const { output } of entries) each[output] = 'all';
    each[this.logits] = logits;
    return { entries, wants: new Wants(each) };
  }

  private advance(tokens: Value): void {
    const { runtime, masks, positions } = this;
    if (this.steps === 0) {
      this.plan = this.planFor(
        this.entries.filter(({ isFixed }) => !isFixed),
        'all',
      );
      if (this.places.has('use_cache_branch'))
        this.feed('use_cache_branch', runtime.fromHost(Uint8Array.of(1), [1], 'bool'));
    }
    this.feed('input_ids', runtime.hold(tokens));
    if (positions) {
      const now = BigInt64Array.from(positions, (position) => position + BigInt(this.steps));
      this.feed('position_ids', runtime.fromHost(now, [now.length, 1], 'int64'));
    }
    this.steps++;
    if (masks) this.feed('attention_mask', this.maskOf(masks));
  }

  /** The prompt's mask, with a 1 for each token since. */
  private maskOf(masks: readonly BigInt64Array[]): Value {
    const length = masks[0].length + this.steps;
    const size = masks.length * length;
    if (this.scratch.length < size) this.scratch = new BigInt64Array(2 * size);
    for (const [row, mask] of masks.entries()) {
      this.scratch.set(mask, row * length);
      this.scratch.fill(1n, row * length + mask.length, (row + 1) * length);
    }
    return this.runtime.fromHost(this.scratch.subarray(0, size), [masks.length, length], 'int64');
  }

  private feed(name: string, value: Value): void {
    this.replace(this.places.get(name) as number, value);
  }

  private replace(input: number, value: Value): void {
    this.runtime.release(this.inputs[input]);
    this.inputs[input] = value;
  }
}
