import { readFile } from 'node:fs/promises';
import { messageOf } from '@sinter/core';
import { UserError } from '../command.js';

/** The share of the shorter side that the model sees, as in its evaluation. */
const CROP = 0.95;

/** The RGB bytes of the upright photo's central square. What is transparent becomes white. */
export async function decodePhoto(bytes: Uint8Array, side: number, name: string): Promise<Uint8Array> {
  if (bytes.length === 0) throw new UserError(`Cannot read the photo ${name}: the file is empty.`);
  const { default: sharp } = await import('sharp').catch((error: unknown) => {
    throw new UserError(`Decoding a photo needs sharp, which did not load: ${messageOf(error).split('\n')[0]}`);
  });
  const scaled = Math.floor(side / CROP);
  const margin = Math.round((scaled - side) / 2);
  try {
    // Cameras' files often draw warnings, which sharp would otherwise treat as errors.
    return await sharp(bytes, { autoOrient: true, failOn: 'error' })
      .flatten({ background: 'white' })
      .resize(scaled, scaled, { fit: 'cover', kernel: 'cubic' })
      .extract({ left: margin, top: margin, width: side, height: side })
      .toColourspace('srgb')
      .raw({ depth: 'uchar' })
      .toBuffer();
  } catch (error) {
    const cause = messageOf(error).split('\n')[0];
    throw new UserError(
      `Cannot read the photo ${name}: ${cause}. It must be a whole JPEG, PNG, WebP, AVIF, GIF or TIFF file.`,
    );
  }
}

const REASONS: Readonly<Record<string, string>> = {
  ENOENT: 'there is no such file',
  EISDIR: 'it is a folder',
  EACCES: 'permission is denied',
};

export async function readPhoto(path: string, side: number): Promise<Uint8Array> {
  const bytes = await readFile(path).catch((error: NodeJS.ErrnoException) => {
    throw new UserError(`Cannot read the photo ${path}: ${REASONS[error.code ?? ''] ?? error.message}.`);
  });
  return decodePhoto(bytes, side, path);
}
