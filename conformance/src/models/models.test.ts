import { expect, test } from 'vitest';
import { halvedWeights, readWeights } from '../assets/weights.js';
import { referenceOf } from '../baselines/cpu-provider.js';
import { SMALL_BASIC } from '../cases/table.js';
import { relativeError, TOLERANCES } from '../parity.js';
import { imageOfPixels, mirrored, permuted, rowsOf, seededImages } from './images.js';
import { RESNET_18, RESNET_50 } from './resnet.js';
import { seededModel } from './seeded.js';

test.each([
  [RESNET_18, 11_689_512],
  [RESNET_50, 25_557_032],
])(
  "a seeded ResNet has torchvision's size, and logits near 1 that tell images apart (%#)",
  async (architecture, size) => {
    const model = seededModel(architecture);
    const trainable = [...model.weights].filter(([name]) => !name.includes('running_'));
    expect(trainable.reduce((total, [, { data }]) => total + data.length, 0)).toBe(size);

    const { logits } = await referenceOf({ model, batches: [1, 2, 3].map((seed) => seededImages(1, 224, seed)) });
    for (const [i, row] of logits.entries()) {
      const typical = Math.hypot(...row) / Math.sqrt(row.length);
      expect(typical).toBeGreaterThan(0.3);
      expect(typical).toBeLessThan(10);
      expect(relativeError(row, logits[(i + 1) % 3])).toBeGreaterThan(TOLERANCES.bf16);
    }
  },
);

test('an image does not depend on the size of its batch', () => {
  expect(rowsOf(seededImages(5, 8, 1), [0])).toEqual(seededImages(1, 8, 1));
});

test('the reference takes the first and the last row of a large batch', async () => {
  const model = seededModel(SMALL_BASIC);
  const { rows } = await referenceOf({ model, batches: [seededImages(64, SMALL_BASIC.side, 1)] });
  expect(rows).toEqual([0, 9, 18, 27, 36, 45, 54, 63]);
});

test('host layouts', () => {
  const grid = { shape: [1, 1, 2, 3], data: Float32Array.of(1, 2, 3, 4, 5, 6) };
  expect(permuted(grid, [3, 0, 1, 2])).toEqual({ shape: [3, 1, 1, 2], data: Float32Array.of(1, 4, 2, 5, 3, 6) });
  expect([...mirrored(grid).data]).toEqual([3, 2, 1, 6, 5, 4]);
  const red = imageOfPixels(Uint8Array.of(255, 0, 0), 1).data;
  expect(relativeError(red, [2.2489, -2.0357, -1.8044])).toBeLessThan(1e-4);
});

test('halved weights come back within float16 rounding', async () => {
  const { weights } = seededModel(SMALL_BASIC);
  const read = await readWeights(halvedWeights(weights));
  expect([...read.keys()]).toEqual([...weights.keys()]);
  for (const [name, { shape, data }] of weights) {
    expect(read.get(name).shape).toEqual(shape);
    if (shape.length < 2) expect(read.get(name).data).toEqual(data);
    else expect(relativeError(read.get(name).data, data)).toBeLessThan(2 ** -11);
  }
});
