import { type FileHandle, open } from 'node:fs/promises';
import { arrayTypeOf, bytesOf, invalid, messageOf, SinterError, sizeOf } from '@sinter/core';
import { currentRuntime } from '../device.js';
import { dispose } from '../scope.js';
import { kindOf, Tensor } from '../tensor.js';
import { headerLengthOf, PREFIX_BYTES, parseHeader, type Reject } from './header.js';

interface Source {
  readonly size: number;
  readonly reject: Reject;
  /** Fills `into` with the bytes from `position` on. */
  read(into: Uint8Array, position: number): Promise<void>;
}

/** Node cannot read 2 GiB in one call. */
const MOST_READ_BYTES = 2 ** 30;

const rejecting =
  (label: string): Reject =>
  (problem) =>
    invalid('loadSafetensors', `cannot read ${label}: ${problem}`);

function memorySource(bytes: Uint8Array): Source {
  return {
    size: bytes.length,
    reject: rejecting('the bytes'),
    read: async (into, position) => into.set(bytes.subarray(position, position + into.length)),
  };
}

async function fileSource(file: FileHandle, reject: Reject): Promise<Source> {
  const status = await file.stat();
  if (!status.isFile()) reject(status.isDirectory() ? 'it is a folder' : 'it is not a regular file');
  async function read(into: Uint8Array, position: number): Promise<void> {
    for (let done = 0; done < into.length; ) {
      const { bytesRead } = await file.read(into, done, Math.min(into.length - done, MOST_READ_BYTES), position + done);
      if (bytesRead === 0) reject('it was cut short while it was read');
      done += bytesRead;
    }
  }
  return { size: status.size, reject, read };
}

async function readTensors({ size, reject, read }: Source): Promise<Record<string, Tensor>> {
  if (size < PREFIX_BYTES) reject(`it has only ${size} bytes`);
  const prefix = new Uint8Array(PREFIX_BYTES);
  await read(prefix, 0);
  const header = new Uint8Array(headerLengthOf(prefix, size, reject));
  await read(header, PREFIX_BYTES);
  const start = PREFIX_BYTES + header.length;
  const entries = parseHeader(header, size - start, reject);

  const runtime = currentRuntime();
  const tensors: Record<string, Tensor> = Object.create(null);
  try {
    for (const { name, dtype, shape, begin } of entries) {
      // An array of its own is aligned, wherever the data lies in the file.
      const data = new (arrayTypeOf(dtype))(sizeOf(shape));
      await read(bytesOf(data), start + begin);
      if (dtype === 'bool') for (let i = 0; i < data.length; i++) data[i] = data[i] ? 1 : 0;
      tensors[name] = new Tensor(runtime, runtime.markWeight(runtime.fromHost(data, shape, dtype)));
    }
    return tensors;
  } catch (error) {
    dispose(tensors);
    throw error;
  }
}

/**
 * Reads a safetensors file, given as a path, a `file:` URL or its bytes, onto the current device. The tensors are
 * marked as weights, so a transform of one, such as a change of layout or precision, is done once and kept.
 *
 * @returns The tensors by name, in an object with no prototype. They belong to no scope.
 * @example
 * const weights = await sn.loadSafetensors('model.safetensors');
 */
export async function loadSafetensors(
  source: string | URL | Uint8Array | ArrayBuffer,
): Promise<Record<string, Tensor>> {
  if (ArrayBuffer.isView(source)) return readTensors(memorySource(bytesOf(source)));
  if (source instanceof ArrayBuffer) return readTensors(memorySource(new Uint8Array(source)));
  if (typeof source !== 'string' && !(source instanceof URL)) {
    invalid('loadSafetensors', `it takes a path or bytes, not ${kindOf(source)}`);
  }
  const file = await open(source).catch((cause: unknown) => {
    throw new SinterError('INVALID_ARGUMENT', `loadSafetensors: cannot read ${source}: ${messageOf(cause)}`, { cause });
  });
  try {
    return await readTensors(await fileSource(file, rejecting(String(source))));
  } finally {
    await file.close();
  }
}
