// A decoder's session, driven as a user's own loop would drive it.

import { decode, encode, type HostArray } from '@sinter/core';
import * as ort from 'onnxruntime-node';
import { integers, noise } from '../benchmarks/noise.js';
import { type Decoder, FORMS } from './models/architectures.js';

export type Feeds = Record<string, ort.Tensor>;

const [PAST, PRESENT] = ['past_key_values.', 'present.'];

/** Keys this large let a query single out a few of thousands, so that each part of a long cache matters. */
const KEY_SPREAD = 3;

/** Every prompt is the start of one sequence, so that one reference serves all lengths. */
export const seededIds = ({ architecture }: Decoder, count: number): BigInt64Array =>
  integers(count, 1, architecture.vocabulary);

export const idsOf = (ids: BigInt64Array): ort.Tensor => new ort.Tensor('int64', ids, [1, ids.length]);

/** One position's logits, from a tensor on the host. */
export function rowOf({ data, dims, type }: ort.Tensor, position: number): Float32Array {
  const [size, at] = [dims[2], position < 0 ? dims[1] + position : position];
  if (type === 'float32') return (data as Float32Array).slice(at * size, (at + 1) * size);
  const { buffer, byteOffset } = data as Uint16Array;
  return decode(new Uint16Array(buffer, byteOffset + 2 * at * size, size), 'float16') as Float32Array;
}

export class Conversation {
  /** The names of the cache's inputs, and of the outputs that become them. */
  private readonly names: readonly (readonly [past: string, present: string])[];
  private readonly feeds: Feeds;
  private readonly takesPositions: boolean;

  /** It starts with a cache of `length` seeded keys. */
  constructor(
    private readonly session: ort.InferenceSession,
    { architecture: { kvHeads, headDim }, form }: Decoder,
    public length = 0,
  ) {
    const { dtype } = FORMS[form];
    const names = session.inputNames.filter((name) => name.startsWith(PAST));
    const size = kvHeads * length * headDim;
    const pool: HostArray = encode(noise(size + names.length, 2, 0, KEY_SPREAD), dtype);
    const tensorAt = (i: number) =>
      new ort.Tensor(dtype, pool.slice(i, i + size) as never, [1, kvHeads, length, headDim]);
    this.names = names.map((name) => [name, name.replace(PAST, PRESENT)]);
    this.feeds = Object.fromEntries(names.map((name, i) => [name, tensorAt(i)]));
    this.takesPositions = session.inputNames.includes('position_ids');
  }

  /** They last until the next call. */
  feedsFor(ids: BigInt64Array): Feeds {
    const { feeds, length } = this;
    feeds.input_ids = idsOf(ids);
    feeds.attention_mask = idsOf(new BigInt64Array(length + ids.length).fill(1n));
    if (this.takesPositions) feeds.position_ids = idsOf(ids.map((_, i) => BigInt(length + i)));
    return feeds;
  }

  /** Takes tokens, and gives their logits. */
  async step(ids: BigInt64Array): Promise<ort.Tensor> {
    const results = await this.session.run(this.feedsFor(ids));
    this.advance(results, ids.length);
    return results.logits;
  }

  /** Takes tokens without asking for their logits. */
  async skim(ids: BigInt64Array): Promise<void> {
    const wanted = this.names.map(([, present]) => present);
    this.advance(await this.session.run(this.feedsFor(ids), wanted), ids.length);
  }

  close(): void {
    for (const [past] of this.names) this.feeds[past].dispose();
  }

  private advance(results: Feeds, count: number): void {
    this.close();
    for (const [past, present] of this.names) this.feeds[past] = results[present];
    this.length += count;
  }
}
