// Where a decoder's weights come from.

import { bytesOf, encode } from '@sinter/core';
import { bitsAt, noise } from '../../benchmarks/noise.js';
import { BLOCK_SIZE } from './architectures.js';

/** A weight's bytes, in parts that may be views of the same memory. */
export type Chunks = readonly Uint8Array[];

/** MatMulNBits's operands in 4 bits, a row for each output. */
export interface Blocks {
  readonly packed: Chunks;
  readonly scales: Chunks;
  readonly zeroPoints?: Chunks;
}

/** Weights go by Hugging Face's names for Llama's layers. Several names mean their matrices side by side. */
export interface Weights {
  /** [inputs, outputs]. */
  matrix(names: readonly string[], inputs: number, outputs: number): Chunks;
  blocks(names: readonly string[], inputs: number, outputs: number): Blocks;
  embedding(rows: number, width: number): Chunks;
  gain(name: string, size: number): Chunks;
}

/** A prime, so that no two rows of a matrix are alike. */
const PERIOD = 1_048_573;

/** The deviation of 4 random bits. */
const NIBBLE_DEVIATION = 4.6;

/** Seeded noise. It repeats with a long period, so that gigabytes are written at the speed of the disk. */
export function noiseWeights(dtype: 'float16' | 'float32', hasZeroPoints: boolean): Weights {
  const pools = new Map<string, Uint8Array>();
  let seed = 0;

  function repeated(key: string, count: number, fill: (period: number) => Uint8Array): Chunks {
    const pool = pools.get(key) ?? fill(PERIOD);
    pools.set(key, pool);
    const size = pool.length / PERIOD;
    const chunks: Uint8Array[] = [];
    for (let left = count, start = bitsAt(0, ++seed) % PERIOD; left > 0; start = 0) {
      const taken = Math.min(left, PERIOD - start);
      chunks.push(pool.subarray(size * start, size * (start + taken)));
      left -= taken;
    }
    return chunks;
  }

  const values = (count: number, deviation: number, mean = 0): Uint8Array =>
    bytesOf(encode(noise(count, ++seed, mean, Math.sqrt(3) * deviation), dtype));
  const floats = (count: number, deviation: number): Chunks =>
    repeated(String(deviation), count, (period) => values(period, deviation));
  const bytes = (key: string, count: number, byteOf: (bits: number) => number): Chunks =>
    repeated(key, count, (period) => new Uint8Array(period).map((_, i) => byteOf(bitsAt(i, 1))));

  return {
    matrix: (_, inputs, outputs) => floats(inputs * outputs, inputs ** -0.5),
    blocks(_, inputs, outputs) {
      const blocks = inputs / BLOCK_SIZE;
      // Each half of a byte is from 6 to 9.
      const zeroPoints = bytes('zero points', outputs * Math.ceil(blocks / 2), (bits) => 0x66 + (bits & 0x33));
      return {
        packed: bytes('packed', (inputs * outputs) / 2, (bits) => bits >> 8),
        scales: floats(outputs * blocks, inputs ** -0.5 / NIBBLE_DEVIATION),
        zeroPoints: hasZeroPoints ? zeroPoints : undefined,
      };
    },
    embedding: (rows, width) => floats(rows * width, 1),
    gain: (_, size) => [values(size, 0.05, 1)],
  };
}
