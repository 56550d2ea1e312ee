import {
  ALL_DTYPES,
  checkOptions,
  type DType,
  dtypeOfArray,
  encode,
  type HostArray,
  invalid,
  isFloat,
  quoted,
  sizeOf,
} from '@sinter/core';
import type { Runtime } from '@sinter/runtime';
import { checkWhole, type Frontend, type Nest, unnest } from '@sinter/runtime';

/** Elements on the host that are to become a tensor. */
export interface HostTensor {
  /** The elements, in row-major order. */
  readonly data: HostArray | Uint8ClampedArray;
  /** It has as many elements as the data. */
  readonly shape: readonly number[];
  /** By default that of the array. Numbers are converted to a float dtype, or to `bool`. */
  readonly dtype?: DType;
}

/** An item of a prefetcher's source, with a tensor in place of each `HostTensor` and typed array. */
export type Uploaded<Item, Tensor> = Item extends HostTensor | HostTensor['data']
  ? Tensor
  : Item extends object
    ? { -readonly [Name in keyof Item]: Uploaded<Item[Name], Tensor> }
    : Item;

/** How far a prefetcher reads ahead. */
export interface PrefetchOptions {
  /** The most items that are uploaded and not yet taken. The default is 2. */
  readonly depth?: number;
}

const OP = 'prefetch';

const isArray = (item: unknown): item is HostTensor['data'] => ArrayBuffer.isView(item) && 'length' in item;

const isUpload = (item: unknown): item is HostTensor | HostTensor['data'] =>
  isArray(item) || (typeof item === 'object' && item !== null && 'shape' in item && isArray((item as HostTensor).data));

function checked(leaf: HostTensor | HostTensor['data']): { data: HostArray; shape: readonly number[]; dtype: DType } {
  const { data, shape, dtype: wanted }: HostTensor = isArray(leaf) ? { data: leaf, shape: [leaf.length] } : leaf;
  const own = dtypeOfArray(data);
  const dtype = wanted ?? own;
  if (!own || !dtype || !ALL_DTYPES.includes(dtype) || !(dtype === own || dtype === 'bool' || isFloat(dtype))) {
    invalid(
      OP,
      `a ${data[Symbol.toStringTag]} gives a tensor of its own dtype, of a float dtype or of bool, not of '${dtype}'`,
    );
  }
  if (
    !Array.isArray(shape) ||
    !shape.every((size) => Number.isInteger(size) && size >= 0) ||
    sizeOf(shape) !== data.length
  ) {
    invalid(OP, `${data.length} elements do not have the shape ${quoted(shape)}`);
  }
  return { data: dtype === own ? (data as HostArray) : encode(data, dtype), shape, dtype };
}

interface Ready<Tensor> {
  readonly nest: Nest<unknown>;
  readonly tensors: readonly Tensor[];
}

/** Reads a source ahead of its consumer. Only one item is read or uploaded at a time, so a source may reuse its arrays. */
class Prefetcher<Tensor> {
  private readonly ready: Ready<Tensor>[] = [];
  private outcome: { error?: unknown; failed: boolean } | undefined;
  private stopped = false;
  private wakeReader: (() => void) | undefined;
  private wakeConsumer: (() => void) | undefined;
  /** Settles when the source is closed, but is set only while the reader is not waiting for it. */
  private closing: Promise<void> | undefined;

  constructor(
    private readonly frontend: Frontend<Tensor>,
    private readonly runtime: Runtime | undefined,
    private readonly depth: number,
  ) {}

  async *items(source: Iterable<unknown> | AsyncIterable<unknown>): AsyncGenerator<unknown, void, undefined> {
    const reading: Promise<void> = this.read(source, () => reading);
    try {
      for (;;) {
        const next = this.ready.shift();
        if (next) {
          this.wakeReader?.();
          yield next.nest.rebuild(next.tensors);
        } else if (this.outcome) {
          if (this.outcome.failed) throw this.outcome.error;
          return;
        } else {
          await new Promise<void>((resolve) => {
            this.wakeConsumer = resolve;
          });
        }
      }
    } finally {
      this.stopped = true;
      this.wakeReader?.();
      for (const { tensors } of this.ready.splice(0)) this.free(tensors);
      // A source that is waiting for data may wait for ever, so it is left to close when it next gives something.
      await this.closing;
    }
  }

  private async read(source: Iterable<unknown> | AsyncIterable<unknown>, reading: () => Promise<void>): Promise<void> {
    try {
      for await (const item of source) {
        if (this.stopped) break;
        this.closing = reading();
        const ready = await this.upload(item);
        if (this.stopped) this.free(ready.tensors);
        else this.ready.push(ready);
        this.wakeConsumer?.();
        while (this.ready.length >= this.depth) {
          await new Promise<void>((resolve) => {
            this.wakeReader = resolve;
          });
        }
        if (this.stopped) break;
        if (Symbol.asyncIterator in source) this.closing = undefined;
      }
      this.outcome = { failed: false };
    } catch (error) {
      this.outcome = { error, failed: true };
    }
    this.wakeConsumer?.();
  }

  private async upload(item: unknown): Promise<Ready<Tensor>> {
    const { frontend, runtime } = this;
    const nest = unnest(OP, 'typed arrays, { data, shape }', item, isUpload);
    const uploads = nest.leaves.map(checked).map(async ({ data, shape, dtype }) => {
      if (!runtime) return frontend.make({ data: data.slice(), shape, dtype });
      return frontend.make({ runtime, value: await runtime.fromHostAsync(data, shape, dtype) });
    });
    const results = await Promise.allSettled(uploads);
    const tensors = results.flatMap((result) => (result.status === 'fulfilled' ? [result.value as Tensor] : []));
    const failure = results.find((result) => result.status === 'rejected');
    if (!failure) return { nest, tensors };
    this.free(tensors);
    throw failure.reason;
  }

  private free(tensors: readonly Tensor[]): void {
    for (const tensor of tensors) this.frontend.dispose(tensor);
  }
}

/** What each frontend's `prefetch` is. With no runtime, the frontend makes its host's own tensors. */
export function prefetchOf<Tensor, Item>(
  frontend: Frontend<Tensor>,
  runtime: Runtime | undefined,
  source: Iterable<Item> | AsyncIterable<Item>,
  options: PrefetchOptions = {},
): AsyncGenerator<Uploaded<Item, Tensor>, void, undefined> {
  if (typeof source !== 'object' || source === null || !(Symbol.iterator in source || Symbol.asyncIterator in source)) {
    const hint = typeof source === 'function' ? ': call the generator function first' : '';
    invalid(OP, `it takes an iterable, or an asynchronous one${hint}`);
  }
  checkOptions(OP, options, ['depth']);
  const prefetcher = new Prefetcher(frontend, runtime, checkWhole(OP, 'depth', options.depth ?? 2, 1));
  return prefetcher.items(source) as AsyncGenerator<Uploaded<Item, Tensor>, void, undefined>;
}
