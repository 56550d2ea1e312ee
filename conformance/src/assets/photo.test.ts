import { tmpdir } from 'node:os';
import { join } from 'node:path';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { decodePhoto, readPhoto } from './photo.js';

const SIDE = 20;

const plain = (background, channels = 3, [width, height] = [90, 60]) =>
  sharp({ create: { width, height, channels, background } });

async function expectCorners(image, topRight, bottomLeft = topRight) {
  const pixels = await decodePhoto(await image.toBuffer(), SIDE, 'test');
  expect(pixels).toHaveLength(3 * SIDE * SIDE);
  const at = (row, column) => [...pixels.subarray(3 * (row * SIDE + column)).subarray(0, 3)];
  const found = [...at(0, SIDE - 1), ...at(SIDE - 1, 0)];
  const gaps = [...topRight, ...bottomLeft].map((wanted, i) => Math.abs(wanted - found[i]));
  expect(Math.max(...gaps), String(found)).toBeLessThan(12);
}

test.each([
  ['greyscale', () => plain('#808080').toColourspace('b-w').png(), [128, 128, 128]],
  ['greyscale with alpha', () => plain('#00000080', 4).toColourspace('b-w').png(), [127, 127, 127]],
  ['transparent', () => plain('#ff000000', 4).png(), [255, 255, 255]],
  ['16-bit', () => plain('#2080c0').toColourspace('rgb16').png(), [32, 128, 192]],
  ['16-bit greyscale', () => plain('#808080').toColourspace('grey16').png(), [128, 128, 128]],
  // A press profile shifts every colour but that of bare paper, which has no ink: black, if it were read as RGB.
  ['CMYK', () => plain('white').toColourspace('cmyk').jpeg(), [255, 255, 255]],
  ['single-pixel', () => plain('#2080c0', 3, [1, 1]).webp({ lossless: true }), [32, 128, 192]],
])('a %s photo', (_, image, colour) => expectCorners(image(), colour));

test('EXIF rotation is applied', async () => {
  const leftHalf = await plain('white', 3, [45, 60]).png().toBuffer();
  const sideways = () => plain('black').composite([{ input: leftHalf, left: 0, top: 0 }]);
  await expectCorners(sideways().jpeg(), [0, 0, 0], [255, 255, 255]);
  await expectCorners(sideways().withMetadata({ orientation: 6 }).jpeg(), [255, 255, 255], [0, 0, 0]);
});

test('what is not a whole photo gets a clear message', async () => {
  const noise = { type: 'gaussian', mean: 128, sigma: 50 };
  const jpeg = await sharp({ create: { width: 200, height: 200, channels: 3, background: 'red', noise } })
    .jpeg()
    .toBuffer();
  await expect(decodePhoto(jpeg.subarray(0, jpeg.length / 2), SIDE, 'a.jpg')).rejects.toThrow(
    'Cannot read the photo a.jpg',
  );
  await expect(decodePhoto(Buffer.from('text'), SIDE, 'a.jpg')).rejects.toThrow('It must be a whole JPEG');
  await expect(decodePhoto(Buffer.alloc(0), SIDE, 'a.jpg')).rejects.toThrow('the file is empty');
  await expect(readPhoto(tmpdir(), SIDE)).rejects.toThrow('it is a folder');
  await expect(readPhoto(join(tmpdir(), 'no such photo.jpg'), SIDE)).rejects.toThrow('there is no such file');
});
