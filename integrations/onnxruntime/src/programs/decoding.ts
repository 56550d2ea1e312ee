// What a call of a decoder is like, beyond its sizes. Each of these traits has programs of its own.

import { bytesOf, isFloat, keyOf, type Shape, sameShape, type TensorType, Value } from '@sinter/core';
import { type Cache, storedBehind } from './caches.js';
import type { Source } from './lowering.js';

export interface DecoderTraits {
  /** There is a past, and one new token for each sequence. */
  readonly isStep: boolean;
  /** The caches come as an earlier run left them, and those of one declared type have one shape. */
  readonly isLengthMajor: boolean;
  /** The masks hide nothing, so every sequence ends where the cache does. */
  readonly isUnpadded: boolean;
}

/** A step for at most this many sequences is compiled for their number. */
const MAX_FIXED_BATCH = 8;
const GUESSED_LENGTH = 64;

/** The roles of a partition's inputs, if it has a cache. */
export class Decoder {
  /** By input. */
  readonly caches: readonly (Cache | undefined)[];
  readonly isMask: readonly boolean[];
  /** For a cache, the first that is declared just as it is. Any other input is only like itself. */
  readonly firstLike: readonly number[];
  /** The positions of the inputs that are no caches. */
  readonly others: readonly number[];
  readonly firstCache: string;

  /** A mask is known by its name, which only says where to look: its elements are tested at each call. */
  constructor(
    private readonly source: Pick<Source, 'runtime' | 'inputs' | 'declared' | 'dtypes'>,
    caches: readonly Cache[],
    readOnHost: ReadonlySet<string>,
  ) {
    const { inputs, declared, dtypes } = source;
    this.caches = inputs.map((name) => caches.find(({ input }) => input === name));
    const types = inputs.map((name, i) =>
      this.caches[i] ? keyOf([declared.get(name), dtypes.get(name), this.caches[i].axis]) : i,
    );
    this.firstLike = types.map((type) => types.indexOf(type));
    this.firstCache = caches[0].input;
    this.others = [...inputs.keys()].filter((i) => !this.caches[i]);
    this.isMask = inputs.map(
      (name) =>
        /mask/i.test(name) &&
        declared.get(name)?.length === 2 &&
        !isFloat(dtypes.get(name) ?? 'float32') &&
        !readOnHost.has(name),
    );
  }

  traitsOf(inputs: readonly TensorType[]): DecoderTraits {
    let [hasPast, hasToken, isLengthMajor, isUnpadded] = [true, false, true, true];
    for (let i = 0; i < inputs.length; i++) {
      const [input, cache] = [inputs[i], this.caches[i]];
      const value = input instanceof Value ? input : undefined;
      if (cache) {
        hasPast &&= input.shape[cache.axis] > 0;
        isLengthMajor &&= value !== undefined && storedBehind(cache, value) !== undefined;
        isLengthMajor &&= sameShape(input.shape, inputs[this.firstLike[i]].shape);
      } else if (this.isMask[i]) isUnpadded &&= value !== undefined && this.hidesNothing(value);
      else hasToken ||= input.shape.length < 4 && input.shape[1] === 1;
    }
    return { isStep: hasPast && hasToken, isLengthMajor, isUnpadded };
  }

  /** Whether the host has a mask's elements, and they are all 1: the first is, and each other is like the one before. */
  hidesNothing(mask: Value): boolean {
    const data = this.source.runtime.peek(mask);
    if (!data || Number(data[0]) !== 1) return false;
    const [bytes, size] = [bytesOf(data), data.BYTES_PER_ELEMENT];
    return Buffer.compare(bytes.subarray(size), bytes.subarray(0, -size)) === 0;
  }

  /** Whether a step's program is for just this size of an open axis. */
  fixes(input: number, { length }: Shape, axis: number, size: number): boolean {
    return axis !== this.caches[input]?.axis && (axis === 0 && length > 1 ? size <= MAX_FIXED_BATCH : size === 1);
  }

  /** The traits of the calls that a decoder is sure to get, a prompt and then steps, and likely sizes for them. */
  guesses(): { traits: DecoderTraits; sizeOf(input: number, axis: number): number }[] {
    return [false, true].map((isStep) => {
      const [past, fresh] = isStep ? [GUESSED_LENGTH, 1] : [0, GUESSED_LENGTH];
      const sizeOf = (input: number, axis: number): number => {
        if (axis === this.caches[input]?.axis) return past;
        return axis === 0 ? 1 : this.isMask[input] ? past + fresh : axis === 1 ? fresh : GUESSED_LENGTH;
      };
      return { traits: { isStep, isLengthMajor: isStep, isUnpadded: true }, sizeOf };
    });
  }
}
