import type { HostArray, Pattern, Shape, TensorType, Value } from '@sinter/core';
import type { CacheLoop, CacheVersion, Runtime, Served } from '@sinter/runtime';
import { type Cache, modelOrderOf, storedDimsOf } from './caches.js';
import type { Decoder } from './decoding.js';
import { numbersOf, type PartitionCall, type TracedPartition } from './partition-call.js';

/** All of a decoder's caches after one step. Holding `anchor` holds them. */
export interface Caches {
  readonly loop: StepLoop;
  readonly version: CacheVersion;
  readonly anchor: Value;
}

/** A decoder's steps on one set of caches, which pass from each to the next as a whole. */
export class StepLoop {
  /** The positions of the caches among the partition's inputs and outputs, and of its other inputs. */
  readonly caches: readonly { readonly input: number; readonly output: number }[];
  readonly others: readonly number[];
  /** The first cache of each type, and the other inputs: all that the call's numbers list. */
  private readonly listed: readonly number[];
  private readonly types: TensorType[];

  constructor(
    private readonly runtime: Runtime,
    private readonly decoder: Decoder,
    private readonly isHostInput: readonly boolean[],
    private readonly call: PartitionCall,
    private readonly served: Served<TracedPartition>,
    private readonly loop: CacheLoop,
    inputs: readonly Value[],
  ) {
    this.caches = loop.appends;
    this.others = decoder.others;
    this.listed = [...inputs.keys()].filter((i) => decoder.firstLike[i] === i);
    this.types = inputs.map(({ shape, dtype }) => ({ shape, dtype }));
  }

  cachesOf(version: CacheVersion): Caches {
    const anchor = this.runtime.wrap({ shape: [version.anchor.bytes], dtype: 'uint8' }, version.anchor);
    return { loop: this, version, anchor };
  }

  /**
   * Queues a step, with an input for each of `others`. It gives the held results, with gaps for the caches, or nothing if
   * the step needs an ordinary run.
   */
  step({ version }: Caches, others: readonly Value[]): { results: (Value | undefined)[]; caches: Caches } | undefined {
    const { runtime, decoder, types, call, loop } = this;
    const elements: (HostArray | undefined)[] = [];
    for (const [i, input] of this.others.entries()) {
      types[input] = others[i];
      if (this.isHostInput[input]) elements[input] = runtime.peek(others[i]);
      if (this.isHostInput[input] && !elements[input]) return undefined;
      if (call.traits?.isUnpadded && decoder.isMask[input] && !decoder.hidesNothing(others[i])) return undefined;
    }
    for (const input of this.listed) if (decoder.caches[input]) types[input] = this.typeOf(input, version);
    const binding = (this.served.pattern as Pattern).match(numbersOf(call.traits, this.listed, types, elements));
    const stepped = typeof binding !== 'string' && loop.step(version, runtime.resolve(others), binding);
    if (!stepped) return undefined;
    const results: (Value | undefined)[] = [];
    for (const [i, storage] of stepped.results.entries()) {
      const { dims, dtype } = this.served.traced.outputs[loop.results[i]];
      results[loop.results[i]] = runtime.wrap({ shape: binding.shapeOf(dims), dtype }, storage);
    }
    return { results, caches: this.cachesOf(stepped.version) };
  }

  /** That of the cache which is input `input`, in the model's layout. */
  typeOf(input: number, { rows }: CacheVersion): TensorType {
    const { shape, dtype } = this.types[input];
    const sizes = shape.slice();
    sizes[(this.decoder.caches[input] as Cache).axis] = rows;
    return { shape: sizes, dtype };
  }

  /** Whether a tensor that was made for one of `caches` is still on the device, and has not been given another shape. */
  hasType(index: number, { rows }: CacheVersion, { location, dims }: { location: string; dims: Shape }): boolean {
    const { input } = this.caches[index];
    const { shape } = this.types[input];
    const { axis } = this.decoder.caches[input] as Cache;
    for (let i = 0; i < shape.length; i++) if (dims[i] !== (i === axis ? rows : shape[i])) return false;
    return location === 'gpu-buffer' && dims.length === shape.length;
  }

  /** One of `caches` as a held value, just as an ordinary run would have given it. */
  valueOf({ version }: Caches, index: number): Value {
    const { input } = this.caches[index];
    const [cache, { shape, dtype }] = [this.decoder.caches[input] as Cache, this.typeOf(input, version)];
    const stored: Shape = storedDimsOf(cache, shape);
    return this.runtime.wrap({ shape: stored, dtype }, this.loop.storageOf(version, index), modelOrderOf(cache));
  }
}
