import type { Pixels } from './pixels.js';

const FILE_HEADER_BYTES = 14;
const INFO_HEADER_BYTES = 40;
const UNCOMPRESSED = 0;
const BIT_FIELDS = 3;

/** Where red, green, blue and perhaps alpha lie in a pixel of 16 bits or more. */
function masksOf(file: Buffer, bits: number, compression: number): number[] {
  if (compression === UNCOMPRESSED) {
    if (bits === 16) return [0x7c00, 0x3e0, 0x1f];
    return bits === 24 ? [0xff0000, 0xff00, 0xff] : [0xff0000, 0xff00, 0xff, 0xff000000];
  }
  const masks = [54, 58, 62].map((offset) => file.readUInt32LE(offset));
  const alpha = file.readUInt32LE(FILE_HEADER_BYTES) >= 56 ? file.readUInt32LE(66) : 0;
  return alpha ? [...masks, alpha] : masks;
}

function paletteOf(file: Buffer, bits: number): number[][] {
  const start = FILE_HEADER_BYTES + file.readUInt32LE(FILE_HEADER_BYTES);
  const length = Math.min(file.readUInt32LE(46) || 2 ** bits, 2 ** bits);
  if (start + 4 * length > file.readUInt32LE(10)) throw new Error('its palette is missing or cut off');
  return Array.from({ length }, (_, index) => [2, 1, 0].map((byte) => file[start + 4 * index + byte]));
}

/** Decodes an uncompressed Windows bitmap, which sharp cannot read. */
export function decodeBitmap(contents: Uint8Array): Pixels {
  const file = Buffer.from(contents.buffer, contents.byteOffset, contents.length);
  if (file.length < FILE_HEADER_BYTES + INFO_HEADER_BYTES) throw new Error('its header is cut off');
  if (file.readUInt32LE(FILE_HEADER_BYTES) < INFO_HEADER_BYTES) throw new Error('OS/2 bitmaps are not supported');
  const start = file.readUInt32LE(10);
  const width = file.readInt32LE(18);
  const isTopDown = file.readInt32LE(22) < 0;
  const height = Math.abs(file.readInt32LE(22));
  const bits = file.readUInt16LE(28);
  const compression = file.readUInt32LE(30);
  if (compression !== UNCOMPRESSED && compression !== BIT_FIELDS) {
    throw new Error(`compressed bitmaps (method ${compression}) are not supported`);
  }
  if (![1, 4, 8, 16, 24, 32].includes(bits)) throw new Error(`${bits} bits a pixel are not supported`);
  if (width <= 0 || height === 0) throw new Error(`its size is ${width} by ${height}`);
  const rowBytes = Math.ceil((width * bits) / 32) * 4;
  const needed = start + rowBytes * (height - 1) + Math.ceil((width * bits) / 8);
  if (file.length < needed) throw new Error(`${width} by ${height} pixels need ${needed} bytes`);

  const palette = bits <= 8 ? paletteOf(file, bits) : undefined;
  const masks = palette ? [] : masksOf(file, bits, compression);
  const stride = palette ? 3 : masks.length;
  const data = new Uint8Array(width * height * stride);
  for (let y = 0, to = 0; y < height; y++) {
    const row = start + rowBytes * (isTopDown ? y : height - 1 - y);
    for (let x = 0; x < width; x++) {
      const at = row + Math.floor((x * bits) / 8);
      if (palette) {
        const index = (file[at] >> (8 - bits - ((x * bits) % 8))) & (2 ** bits - 1);
        if (index >= palette.length) throw new Error(`it uses colour ${index} of a palette of ${palette.length}`);
        for (const value of palette[index]) data[to++] = value;
      } else {
        const pixel = file.readUIntLE(at, bits / 8);
        for (const mask of masks) data[to++] = Math.round((((pixel & mask) >>> 0) / mask) * 255);
      }
    }
  }
  const isGrey = palette?.every(([red, green, blue]) => red === green && green === blue);
  return { data, stride, frames: 1, height, width, channels: isGrey ? 1 : stride };
}
