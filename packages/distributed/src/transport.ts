import { add, byteLengthOf, bytesOf, hostArrayOf, SinterError, type TensorType, type Value } from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import type { Link } from './link.js';
import type { Rendezvous } from './rendezvous.js';

/** `gather` gives its results a new first axis, with a place for each rank. */
export type Collective = { readonly kind: 'sum' | 'gather' } | { readonly kind: 'broadcast'; readonly root: number };

export function resultTypeOf({ kind }: Collective, { shape, dtype }: TensorType, ranks: number): TensorType {
  return { shape: kind === 'gather' ? [ranks, ...shape] : shape, dtype };
}

/** How the elements of a group's tensors travel. */
export interface Transport {
  /** Runs a collective on each of some held values, and gives held results. Ranks compare their `description`s. */
  run(collective: Collective, description: string, values: readonly Value[]): Value[];
  /** The error for a group that has failed. */
  failure(): SinterError;
  close(): void;
}

export const groupFailure = ({ rank }: Rendezvous, reason: string): SinterError =>
  new SinterError('GROUP_FAILED', `the group has failed, as seen from rank ${rank}: ${reason}`);

/** A held result for each item. If one cannot be made, the earlier ones are released. */
export function allOrNone<Item>(
  runtime: Runtime,
  items: readonly Item[],
  make: (item: Item, index: number) => Value,
): Value[] {
  const results: Value[] = [];
  try {
    for (const [index, item] of items.entries()) results.push(make(item, index));
    return results;
  } catch (error) {
    for (const result of results) runtime.release(result);
    throw error;
  }
}

/** The reference device's transport: every rank gets what all have sent through the hub, and works out the result. */
export class SocketTransport implements Transport {
  constructor(
    private readonly runtime: Runtime,
    private readonly link: Link,
    private readonly place: Rendezvous,
  ) {}

  run(collective: Collective, description: string, values: readonly Value[]): Value[] {
    const { runtime, place } = this;
    const sends = collective.kind !== 'broadcast' || collective.root === place.rank;
    const payloads = this.link.exchange(description, sends ? values.map((value) => bytesOf(runtime.read(value))) : []);
    if (!payloads) throw this.failure();
    let end = 0;
    return allOrNone(runtime, values, (value) => {
      const start = end;
      end += byteLengthOf(value);
      const joined = (type: TensorType, sources: readonly Uint8Array[]): Value => {
        const data = hostArrayOf(type.dtype, sources.length * value.size);
        for (const [i, source] of sources.entries()) bytesOf(data).set(source.subarray(start, end), i * (end - start));
        return runtime.fromHost(data, type.shape, type.dtype);
      };
      if (collective.kind === 'broadcast') return joined(value, [payloads[collective.root]]);
      if (collective.kind === 'gather') return joined(resultTypeOf(collective, value, place.size), payloads);
      const terms = allOrNone(runtime, payloads, (payload) => joined(value, [payload]));
      try {
        return runtime.hold(terms.reduce((total, term) => add(total, term)));
      } finally {
        for (const term of terms) runtime.release(term);
      }
    });
  }

  failure(): SinterError {
    return groupFailure(this.place, this.link.reason ?? 'it was closed');
  }

  close(): void {}
}
