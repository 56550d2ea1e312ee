import { types } from 'node:util';
import { invalid, messageOf } from '@sinter/core';
import { type Tensor3D, type Tensor4D, tensor3d, tensor4d } from '@tensorflow/tfjs';
import { decodeBitmap } from './bmp.js';
import { type DecodeRequest, decodeAndWait } from './decoder-thread.js';
import { type Pixels, valuesOf } from './pixels.js';
import { loadSharp } from './sharp.js';

const SIGNATURES = { JPEG: 'ffd8ff', PNG: '89504e470d0a1a0a', GIF: '47494638', BMP: '424d' };

function formatOf(op: string, contents: Uint8Array): string {
  if (!types.isUint8Array(contents)) {
    const given = Object.prototype.toString.call(contents).slice(8, -1);
    invalid(op, `takes the file's bytes as a Uint8Array or Buffer, but got ${given}`);
  }
  const head = Buffer.from(contents.subarray(0, 8)).toString('hex');
  const match = Object.entries(SIGNATURES).find(([, signature]) => head.startsWith(signature));
  const found =
    contents.length === 0 ? 'no bytes' : `an unsupported image type (${contents.length} bytes, from 0x${head})`;
  return match?.[0] ?? invalid(op, `expected a BMP, JPEG, PNG or GIF image, but got ${found}`);
}

function pixelsOf(op: string, request: DecodeRequest): Pixels {
  const { contents } = request;
  const format = formatOf(op, contents);
  const sharpPath = format === 'BMP' ? undefined : loadSharp(op).path;
  try {
    return sharpPath === undefined ? decodeBitmap(contents) : decodeAndWait(sharpPath, request);
  } catch (error) {
    return invalid(op, `cannot decode this ${format} of ${contents.length} bytes: ${messageOf(error)}`);
  }
}

function checkOneOf<T>(op: string, name: string, given: T, allowed: readonly T[]): void {
  if (!allowed.includes(given)) invalid(op, `${name} must be one of ${allowed.join(', ')}, not ${String(given)}`);
}

/**
 * As in TensorFlow, the bytes decide the format and the function's name does not: data sets are full of misnamed files.
 */
function decodeStill(op: string, request: DecodeRequest, channels: number, dtype = 'int32'): Tensor3D {
  checkOneOf(op, 'channels', channels, [0, 1, 3, 4]);
  if (dtype !== 'int32') invalid(op, `dtype must be int32, not ${dtype}; cast the result`);
  const pixels = pixelsOf(op, request);
  const depth = channels || pixels.channels;
  return tensor3d(valuesOf(pixels, depth), [pixels.height, pixels.width, depth], 'int32');
}

function decodeFrames(op: string, contents: Uint8Array): Tensor4D {
  const pixels = pixelsOf(op, { contents, allFrames: true });
  return tensor4d(valuesOf(pixels, 3), [pixels.frames, pixels.height, pixels.width, 3], 'int32');
}

/**
 * Decodes a JPEG to int32 [height, width, channels].
 * @param channels 0 keeps the file's own; 1 is grey and 3 is RGB.
 * @param ratio Shrinks the image by 1, 2, 4 or 8.
 * @param tryRecoverTruncated Gives what there is of a file that was cut off. The other options have no effect.
 */
export function decodeJpeg(
  contents: Uint8Array,
  channels = 0,
  ratio = 1,
  _fancyUpscaling = true,
  tryRecoverTruncated = false,
  _acceptableFraction = 1,
  _dctMethod = '',
): Tensor3D {
  checkOneOf('decodeJpeg', 'ratio', ratio, [1, 2, 4, 8]);
  return decodeStill('decodeJpeg', { contents, ratio, acceptsTruncated: tryRecoverTruncated }, channels);
}

/** Decodes a PNG to int32 [height, width, channels]. `channels` is 0 for the file's own, 1, 3 or 4. */
export const decodePng = (contents: Uint8Array, channels = 0, dtype = 'int32'): Tensor3D =>
  decodeStill('decodePng', { contents }, channels, dtype);

/** Decodes an uncompressed BMP to int32 [height, width, channels]. `channels` is 0 for the file's own, 1, 3 or 4. */
export const decodeBmp = (contents: Uint8Array, channels = 0): Tensor3D =>
  decodeStill('decodeBmp', { contents }, channels);

/** Decodes every frame of a GIF to int32 [frames, height, width, 3]. */
export const decodeGif = (contents: Uint8Array): Tensor4D => decodeFrames('decodeGif', contents);

/**
 * Decodes a BMP, JPEG or PNG to int32 [height, width, channels], and a GIF to [frames, height, width, 3].
 * @param channels 0 keeps the file's own; 1 is grey, 3 is RGB and 4 is RGBA. A GIF is always RGB.
 * @param expandAnimations When false, a GIF gives its first frame, as [height, width, 3].
 */
export function decodeImage(
  content: Uint8Array,
  channels = 0,
  dtype = 'int32',
  expandAnimations = true,
): Tensor3D | Tensor4D {
  const isGif = formatOf('decodeImage', content) === 'GIF';
  if (isGif && expandAnimations && dtype === 'int32') return decodeFrames('decodeImage', content);
  return decodeStill('decodeImage', { contents: content }, isGif ? 3 : channels, dtype);
}
