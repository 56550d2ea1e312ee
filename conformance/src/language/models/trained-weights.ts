// A Llama's trained weights, laid out for ONNX and rounded to 4 bits.

import { bytesOf, encode } from '@sinter/core';
import type { HostTensor } from '../../models/model.js';
import { BLOCK_SIZE } from './architectures.js';
import type { Chunks, Weights } from './weights.js';

/** A tile of this side stays in the processor's cache while it is transposed. */
const TILE = 32;

/** The transpose of matrices [outputs, inputs] that lie one under another. */
function transposed(matrices: readonly Float32Array[], inputs: number, outputs: number): Float32Array {
  const result = new Float32Array(inputs * outputs);
  let first = 0;
  for (const matrix of matrices) {
    const rows = matrix.length / inputs;
    for (let top = 0; top < rows; top += TILE) {
      const bottom = Math.min(rows, top + TILE);
      for (let k = 0; k < inputs; k++) {
        for (let row = top; row < bottom; row++) result[k * outputs + first + row] = matrix[row * inputs + k];
      }
    }
    first += rows;
  }
  return result;
}

/** Each block gets 16 levels from its least weight to its greatest, of which one is 0. */
export function inFourBits(matrix: Float32Array, inputs: number) {
  const perRow = inputs / BLOCK_SIZE;
  const zeroBytes = Math.ceil(perRow / 2);
  const scales = new Float32Array(matrix.length / BLOCK_SIZE);
  const packed = new Uint8Array(matrix.length / 2);
  const zeroPoints = new Uint8Array((scales.length / perRow) * zeroBytes);
  for (let block = 0; block < scales.length; block++) {
    const [start, end] = [block * BLOCK_SIZE, (block + 1) * BLOCK_SIZE];
    let [low, high] = [0, 0];
    for (let i = start; i < end; i++) {
      low = Math.min(low, matrix[i]);
      high = Math.max(high, matrix[i]);
    }
    scales[block] = (high - low) / 15 || 1;
    const zero = Math.round(-low / scales[block]);
    const column = block % perRow;
    zeroPoints[((block - column) / perRow) * zeroBytes + (column >> 1)] |= zero << (4 * (column & 1));
    const [inverse, shift] = [1 / scales[block], zero + 0.5];
    for (let i = start; i < end; i++)
      packed[i >> 1] |= Math.min(15, (matrix[i] * inverse + shift) | 0) << (4 * (i & 1));
  }
  return { packed, scales, zeroPoints };
}

/** `tensors` go by Hugging Face's names. The output layer is the embedding unless it has a weight of its own. */
export function trainedWeights(tensors: ReadonlyMap<string, HostTensor>, dtype: 'float16' | 'float32'): Weights {
  function named(name: string): Float32Array {
    const tensor = tensors.get(`${name}.weight`);
    if (!tensor && name !== 'lm_head') throw new Error(`there is no weight for ${name}`);
    return tensor?.data ?? named('model.embed_tokens');
  }
  const stored = (data: Float32Array): Uint8Array => bytesOf(dtype === 'float32' ? data : encode(data, dtype));
  const whole = (name: string): Chunks => [stored(named(name))];
  return {
    matrix: (names, inputs, outputs) => [stored(transposed(names.map(named), inputs, outputs))],
    blocks(names, inputs) {
      const parts = names.map((name) => inFourBits(named(name), inputs));
      return {
        packed: parts.map(({ packed }) => packed),
        scales: parts.map(({ scales }) => stored(scales)),
        zeroPoints: parts.map(({ zeroPoints }) => zeroPoints),
      };
    },
    embedding: () => whole('model.embed_tokens'),
    gain: whole,
  };
}
