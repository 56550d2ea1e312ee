// Batches of images are float32, [N, 3, side, side].

import type { HostTensor } from './model.js';
import { Random } from './random.js';

/**
 * Each image has colours and stripes of its own. Plain noise would give every image nearly the same logits, and rows
 * that were mixed up would pass. An image depends on `seed` and on its row, and not on the size of the batch.
 */
export function seededImages(count: number, side: number, seed: number): HostTensor {
  const data = new Float32Array(count * 3 * side * side);
  let at = 0;
  for (let row = 0; row < count; row++) {
    const random = new Random(seed * 65_536 + row);
    const wave = (): Float32Array => {
      const [height, frequency, phase] = [random.between(0, 1), random.between(0.02, 0.8), random.between(0, 6)];
      return Float32Array.from({ length: side }, (_, i) => height * Math.sin(frequency * i + phase));
    };
    for (let channel = 0; channel < 3; channel++) {
      const [down, across, level, grain] = [wave(), wave(), random.between(-1, 1), random.between(0.2, 1)];
      for (let y = 0; y < side; y++) {
        for (let x = 0; x < side; x++) data[at++] = level + down[y] + across[x] + random.between(-grain, grain);
      }
    }
  }
  return { shape: [count, 3, side, side], data };
}

const IMAGENET_MEAN = [0.485, 0.456, 0.406];
const IMAGENET_DEVIATION = [0.229, 0.224, 0.225];

/** A batch of one, from the RGB bytes of a square photo, normalised as ImageNet models expect. */
export function imageOfPixels(rgb: Uint8Array, side: number): HostTensor {
  const area = side * side;
  const data = Float32Array.from({ length: 3 * area }, (_, at) => {
    const channel = Math.floor(at / area);
    return (rgb[(at % area) * 3 + channel] / 255 - IMAGENET_MEAN[channel]) / IMAGENET_DEVIATION[channel];
  });
  return { shape: [1, 3, side, side], data };
}

export const mirrored = ({ shape, data }: HostTensor): HostTensor => {
  const width = shape[3];
  return { shape, data: data.map((_, at) => data[at + width - 1 - 2 * (at % width)]) };
};

/** The given rows of the first axis. */
export function rowsOf({ shape, data }: HostTensor, rows: readonly number[]): HostTensor {
  const length = data.length / shape[0];
  const picked = new Float32Array(rows.length * length);
  for (const [i, row] of rows.entries()) picked.set(data.subarray(row * length, (row + 1) * length), i * length);
  return { shape: shape.with(0, rows.length), data: picked };
}

/** Reorders up to four axes on the host, so that the data given to a frontend owes nothing to Sinter. */
export function permuted({ shape, data }: HostTensor, order: readonly number[]): HostTensor {
  const strideOf = (axis: number): number => shape.slice(axis + 1).reduce((total, size) => total * size, 1);
  const [a = 1, b = 1, c = 1, d = 1] = order.map((axis) => shape[axis]);
  const [stepA = 0, stepB = 0, stepC = 0, stepD = 0] = order.map(strideOf);
  const result = new Float32Array(data.length);
  let at = 0;
  for (let i = 0; i < a; i++) {
    for (let j = 0; j < b; j++) {
      for (let k = 0; k < c; k++) {
        for (let l = 0; l < d; l++) result[at++] = data[i * stepA + j * stepB + k * stepC + l * stepD];
      }
    }
  }
  return { shape: order.map((axis) => shape[axis]), data: result };
}
