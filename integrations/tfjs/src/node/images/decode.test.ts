import * as tf from '@tensorflow/tfjs';
import sharp from 'sharp';
import { describe, expect, test } from 'vitest';
import { decodeBmp, decodeGif, decodeImage, decodeJpeg, decodePng } from './decode.js';

const raw = (values, width, height, channels, more = {}) =>
  sharp(ArrayBuffer.isView(values) ? values : Uint8Array.from(values), { raw: { width, height, channels, ...more } });
const flat = (tensor) => [...tensor.dataSync()];
const noise = (side) =>
  raw(
    Uint8Array.from({ length: side * side * 3 }, (_, i) => (i * i) % 251),
    side,
    side,
    3,
  );

describe('PNG', () => {
  const rgba = [255, 0, 0, 10, 0, 200, 100, 255];

  test.each([
    [0, rgba],
    [1, [76, 129]],
    [3, [255, 0, 0, 0, 200, 100]],
  ])('RGBA as %i channels, at once and with no other tensor left', async (channels, values) => {
    const file = await raw(rgba, 2, 1, 4).png().toBuffer();
    const before = tf.memory().numTensors;
    const image = decodeImage(file, channels);
    expect([image.dtype, image.shape, flat(image)]).toEqual(['int32', [1, 2, values.length / 2], values]);
    expect(tf.memory().numTensors).toBe(before + 1);
  });

  test('grey, grey with alpha, a palette and 16 bits', async () => {
    const grey = await raw([7, 200], 2, 1, 1).toColourspace('b-w').png().toBuffer();
    expect(flat(decodePng(grey))).toEqual([7, 200]);
    expect(flat(decodePng(grey, 4))).toEqual([7, 7, 7, 255, 200, 200, 200, 255]);
    const palette = await raw([255, 0, 0, 0, 0, 255], 2, 1, 3).png({ palette: true }).toBuffer();
    expect(flat(decodePng(palette))).toEqual([255, 0, 0, 0, 0, 255]);
    const deep = raw(Uint16Array.of(0x1234, 0x8001, 0xffff), 1, 1, 3).toColourspace('rgb16');
    expect(flat(decodePng(await deep.png().toBuffer()))).toEqual([0x12, 0x80, 0xff]);
  });

  test('a view into a larger buffer is read and left usable', async () => {
    const archive = Buffer.concat([Buffer.alloc(9), await raw(rgba, 2, 1, 4).png().toBuffer()]);
    for (let round = 0; round < 200; round++) expect(flat(decodePng(archive.subarray(9)))).toEqual(rgba);
  });
});

describe('JPEG', () => {
  test('gives the stored pixels, with no rotation', async () => {
    const create = { width: 20, height: 10, channels: 3, background: { r: 200, g: 100, b: 50 } };
    const file = await sharp({ create }).withMetadata({ orientation: 6 }).jpeg({ quality: 100 }).toBuffer();
    const image = decodeJpeg(file);
    expect(image.shape).toEqual([10, 20, 3]);
    expect(image.sub([200, 100, 50]).abs().max().arraySync()).toBeLessThanOrEqual(1);
    expect(decodeJpeg(file, 1, 8).shape).toEqual([2, 3, 1]);
    expect(decodePng(file).shape).toEqual([10, 20, 3]);
  });

  test('a file that is cut off fails unless recovery is asked for', async () => {
    const whole = await noise(64).jpeg().toBuffer();
    const half = whole.subarray(0, whole.length >> 1);
    expect(() => decodeJpeg(half)).toThrow(`decodeJpeg: cannot decode this JPEG of ${half.length} bytes`);
    expect(decodeJpeg(half, 3, 1, true, true).arraySync()[0]).toEqual(decodeJpeg(whole).arraySync()[0]);
  });
});

test('a GIF gives all its frames, or the first', async () => {
  const frames = [255, 0, 0, 255, 0, 0, 0, 0, 255, 0, 255, 0];
  const file = await raw(frames, 2, 2, 3, { pageHeight: 1 }).gif().toBuffer();
  for (const all of [decodeGif(file), decodeImage(file)])
    expect([all.shape, flat(all)]).toEqual([[2, 1, 2, 3], frames]);
  const first = decodeImage(file, 0, 'int32', false);
  expect([first.shape, flat(first)]).toEqual([[1, 2, 3], frames.slice(0, 6)]);
});

describe('BMP', () => {
  function bitmap({ width, height, bits, compression = 0, table = [], rows }) {
    const header = Buffer.alloc(54);
    header.write('BM');
    const fields = { 10: 54 + table.length, 14: 40, 18: width, 22: height, 28: bits, 30: compression };
    for (const [offset, value] of Object.entries(fields)) header.writeInt32LE(value, Number(offset));
    if (bits <= 8) header.writeInt32LE(table.length / 4, 46);
    return Buffer.from([...header, ...table, ...rows]);
  }
  const padded = { width: 1, bits: 24, rows: [1, 2, 3, 0, 4, 5, 6, 0] };
  const masks565 = [0, 0xf8, 0, 0, 0xe0, 7, 0, 0, 0x1f, 0, 0, 0];

  test.each([
    ['bottom-up', { ...padded, height: 2 }, [6, 5, 4, 3, 2, 1]],
    ['top-down', { ...padded, height: -2 }, [3, 2, 1, 6, 5, 4]],
    ['32 bits', { width: 1, height: 1, bits: 32, rows: [1, 2, 3, 200] }, [3, 2, 1, 200]],
    ['565', { width: 1, height: 1, bits: 16, compression: 3, table: masks565, rows: [0x1f, 0xf8] }, [255, 0, 255]],
    ['colours', { width: 2, height: 1, bits: 4, table: [1, 2, 3, 0, 4, 5, 6, 0], rows: [0x10] }, [6, 5, 4, 3, 2, 1]],
    ['greys', { width: 3, height: 1, bits: 1, table: [0, 0, 0, 0, 9, 9, 9, 0], rows: [0b10100000] }, [9, 0, 9]],
  ])('%s', (_, file, values) => {
    expect(flat(decodeBmp(bitmap(file)))).toEqual(values);
  });

  test('says what it cannot read', () => {
    expect(() => decodeBmp(bitmap({ ...padded, height: 2 ** 30 }))).toThrow('1 by 1073741824 pixels need');
    expect(() => decodeBmp(bitmap({ ...padded, height: 2, compression: 1 }))).toThrow('compressed bitmaps');
  });
});

test('bad input is explained, and the next image is decoded', async () => {
  const file = await noise(8).png().toBuffer();
  expect(() => decodeImage('cat.png')).toThrow('Uint8Array or Buffer, but got String');
  expect(() => decodeImage(new Uint8Array())).toThrow('but got no bytes');
  expect(() => decodeImage(Buffer.from('<svg/>'))).toThrow('unsupported image type');
  expect(() => decodeImage(file.subarray(0, 40))).toThrow('cannot decode this PNG of 40 bytes');
  expect(() => decodeImage(file, 5)).toThrow('channels must be one of 0, 1, 3, 4, not 5');
  expect(() => decodeImage(file, 3, 'float32')).toThrow('dtype must be int32');
  expect(decodeImage(file).shape).toEqual([8, 8, 3]);
});
