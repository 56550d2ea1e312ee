import { invalid } from '@sinter/core';
import { Tensor, type Tensor3D } from '@tensorflow/tfjs';
import { loadSharp, type Sharp } from './sharp.js';

function checkInteger(op: string, name: string, given: number, lowest: number, highest: number): void {
  if (!Number.isInteger(given) || given < lowest || given > highest) {
    invalid(op, `${name} must be an integer from ${lowest} to ${highest}, not ${given}`);
  }
}

async function imageOf(op: string, tensor: Tensor3D, depths: readonly number[]): Promise<ReturnType<Sharp>> {
  if (!(tensor instanceof Tensor)) invalid(op, 'the image must be a tensor');
  const [height, width, channels] = tensor.shape;
  const isReal = tensor.dtype !== 'string' && tensor.dtype !== 'complex64';
  if (tensor.rank !== 3 || tensor.size === 0 || !depths.includes(channels) || !isReal) {
    const wanted = `[height,width,${depths.join(' or ')}]`;
    invalid(op, `the image must be real numbers of shape ${wanted}, not ${tensor.dtype} [${tensor.shape}]`);
  }
  const { sharp } = loadSharp(op);
  const values = await tensor.data();
  const bytes = new Uint8ClampedArray(values.length);
  for (let index = 0; index < values.length; index++) bytes[index] = Math.trunc(values[index]);
  const image = sharp(bytes, { raw: { width, height, channels: channels as 1 | 2 | 3 | 4 }, limitInputPixels: false });
  return channels < 3 ? image.toColourspace('b-w') : image;
}

/**
 * Encodes [height, width, 1 to 4] as a PNG. Fractions are dropped, and values are held to 0..255.
 * @param compression zlib's level, from 0 to 9, or -1 for its default.
 */
export async function encodePng(image: Tensor3D, compression = 1): Promise<Uint8Array> {
  checkInteger('encodePng', 'compression', compression, -1, 9);
  const source = await imageOf('encodePng', image, [1, 2, 3, 4]);
  return new Uint8Array(await source.png({ compressionLevel: compression < 0 ? 6 : compression }).toBuffer());
}

const JFIF_MARKER = 0xffe0;
const XMP_MARKER = 0xffe1;
const XMP_PREFIX = 'http://ns.adobe.com/xap/1.0/\0';
const SEGMENT_LIMIT = 65533;
const DENSITY_UNITS = ['in', 'cm'];
const JPEG_DEPTHS = new Map(Object.entries({ '': [1, 3], grayscale: [1], rgb: [3] }));

function segment(marker: number, payload: Buffer): Buffer {
  const head = Buffer.alloc(4);
  head.writeUInt16BE(marker, 0);
  head.writeUInt16BE(payload.length + 2, 2);
  return Buffer.concat([head, payload]);
}

/** sharp has one density for both axes and writes it as EXIF, so the header is made here. */
function jfifSegment(unit: string, xDensity: number, yDensity: number): Buffer {
  if (!DENSITY_UNITS.includes(unit)) invalid('encodeJpeg', `densityUnit must be 'in' or 'cm', not '${unit}'`);
  checkInteger('encodeJpeg', 'xDensity', xDensity, 1, 65535);
  checkInteger('encodeJpeg', 'yDensity', yDensity, 1, 65535);
  const payload = Buffer.alloc(14);
  payload.write('JFIF\0\x01\x01', 'latin1');
  payload.writeUInt8(DENSITY_UNITS.indexOf(unit) + 1, 7);
  payload.writeUInt16BE(xDensity, 8);
  payload.writeUInt16BE(yDensity, 10);
  return segment(JFIF_MARKER, payload);
}

/**
 * Encodes [height, width, 1 or 3] as a JPEG. Fractions are dropped, and values are held to 0..255.
 * @param format When given, the image must have that many channels.
 * @param quality From 0 to 100.
 */
export async function encodeJpeg(
  image: Tensor3D,
  format: '' | 'grayscale' | 'rgb' = '',
  quality = 95,
  progressive = false,
  optimizeSize = false,
  chromaDownsampling = true,
  densityUnit: 'in' | 'cm' = 'in',
  xDensity = 300,
  yDensity = 300,
  xmpMetadata = '',
): Promise<Uint8Array> {
  const depths = JPEG_DEPTHS.get(format);
  if (!depths) invalid('encodeJpeg', `format must be '', 'grayscale' or 'rgb', not '${format}'`);
  checkInteger('encodeJpeg', 'quality', quality, 0, 100);
  const headers = [jfifSegment(densityUnit, xDensity, yDensity)];
  if (xmpMetadata) {
    const xmp = Buffer.from(XMP_PREFIX + xmpMetadata);
    if (xmp.length > SEGMENT_LIMIT) invalid('encodeJpeg', `xmpMetadata of ${xmp.length} bytes does not fit a JPEG`);
    headers.push(segment(XMP_MARKER, xmp));
  }

  const source = await imageOf('encodeJpeg', image, depths);
  const options = {
    quality: Math.max(quality, 1),
    progressive,
    optimiseCoding: optimizeSize,
    chromaSubsampling: chromaDownsampling ? '4:2:0' : '4:4:4',
  };
  const jpeg = await source.jpeg(options).toBuffer();
  const bodyStart = jpeg.readUInt16BE(2) === JFIF_MARKER ? 4 + jpeg.readUInt16BE(4) : 2;
  return new Uint8Array(Buffer.concat([jpeg.subarray(0, 2), ...headers, jpeg.subarray(bodyStart)]));
}
