import * as tf from '@tensorflow/tfjs';
import sharp from 'sharp';
import { expect, test } from 'vitest';
import { decodeImage } from './decode.js';
import { encodeJpeg, encodePng } from './encode.js';

test.each([1, 2, 3, 4])('a PNG of %i channels comes back exactly', async (channels) => {
  const image = tf.range(0, 60 * channels, 10, 'int32').reshape([2, 3, channels]);
  const file = await encodePng(image);
  expect((await sharp(file).metadata()).channels).toBe(channels);
  expect(decodeImage(file).arraySync()).toEqual(image.arraySync());
});

test('fractions are dropped and values are held to a byte', async () => {
  const file = await encodePng(tf.tensor3d([-3, 1.9, 256], [1, 1, 3]));
  expect([...decodeImage(file).dataSync()]).toEqual([0, 1, 255]);
});

test('a JPEG follows its options', async () => {
  const image = tf.fill([8, 16, 3], 100, 'int32');
  const plain = await encodeJpeg(image);
  expect(decodeImage(plain).arraySync()).toEqual(image.arraySync());
  expect(await sharp(plain).metadata()).toMatchObject({
    density: 300,
    chromaSubsampling: '4:2:0',
    isProgressive: false,
  });

  const xmp = '<x:xmpmeta xmlns:x="adobe:ns:meta/">é</x:xmpmeta>';
  const found = await sharp(await encodeJpeg(image, 'rgb', 80, true, true, false, 'cm', 100, 100, xmp)).metadata();
  expect(found).toMatchObject({ density: 254, chromaSubsampling: '4:4:4', isProgressive: true });
  expect(String(found.xmp)).toBe(xmp);
  expect(decodeImage(await encodeJpeg(tf.zeros([8, 8, 1]), 'grayscale')).shape).toEqual([8, 8, 1]);
});

test('bad arguments are explained', async () => {
  await expect(encodePng(tf.zeros([1, 2, 2, 3]))).rejects.toThrow('not float32 [1,2,2,3]');
  await expect(encodeJpeg(tf.zeros([2, 2, 4]))).rejects.toThrow('[height,width,1 or 3], not float32 [2,2,4]');
  await expect(encodeJpeg(tf.zeros([2, 2, 3]), 'grayscale')).rejects.toThrow('[height,width,1]');
  await expect(encodeJpeg(tf.zeros([2, 2, 3]), '', 0.9)).rejects.toThrow('quality must be an integer from 0 to 100');
});
