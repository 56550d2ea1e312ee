import { type FileHandle, open } from 'node:fs/promises';
import { arrayTypeOf, bytesOf, invalid, kindOf, messageOf, SinterError, sizeOf } from '@sinter/core';
import { currentRuntime } from '../device.js';
import { dispose } from '../scope.js';
import { Tensor } from '../tensor.js';
import { type Entry, type Header, headerLengthOf, PREFIX_BYTES, parseHeader, type Reject } from './header.js';

/** A path, a `file:` URL, or a file's bytes. */
export type FileSource = string | URL | Uint8Array | ArrayBuffer;

/** Looks at a file's header before any tensor is allocated, and says which tensors to read. */
export type Selection = (header: Header, reject: Reject) => readonly Entry[];

interface Source {
  readonly size: number;
  readonly reject: Reject;
  /** Fills `into` with the bytes from `position` on. */
  read(into: Uint8Array, position: number): Promise<void>;
}

/** Node cannot read 2 GiB in one call. */
const MOST_READ_BYTES = 2 ** 30;

const rejecting =
  (op: string, label: string): Reject =>
  (problem) =>
    invalid(op, `cannot read ${label}: ${problem}`);

function memorySource(op: string, bytes: Uint8Array): Source {
  return {
    size: bytes.length,
    reject: rejecting(op, 'the bytes'),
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

async function readTensors({ size, reject, read }: Source, select: Selection): Promise<Record<string, Tensor>> {
  if (size < PREFIX_BYTES) reject(`it has only ${size} bytes`);
  const prefix = new Uint8Array(PREFIX_BYTES);
  await read(prefix, 0);
  const header = new Uint8Array(headerLengthOf(prefix, size, reject));
  await read(header, PREFIX_BYTES);
  const start = PREFIX_BYTES + header.length;
  const entries = select(parseHeader(header, size - start, reject), reject);

  const runtime = currentRuntime();
  const tensors: Record<string, Tensor> = Object.create(null);
  try {
    for (const { name, dtype, shape, begin } of entries) {
      // An array of its own is aligned, wherever the data lies in the file.
      const data = new (arrayTypeOf(dtype))(sizeOf(shape));
      await read(bytesOf(data), start + begin);
      if (dtype === 'bool') for (let i = 0; i < data.length; i++) data[i] = data[i] ? 1 : 0;
      tensors[name] = new Tensor(runtime, runtime.fromHost(data, shape, dtype));
    }
    return tensors;
  } catch (error) {
    dispose(tensors);
    throw error;
  }
}

/** The selected tensors of a file by name, on the current device. */
export async function readFile(op: string, source: FileSource, select: Selection): Promise<Record<string, Tensor>> {
  if (ArrayBuffer.isView(source)) return readTensors(memorySource(op, bytesOf(source)), select);
  if (source instanceof ArrayBuffer) return readTensors(memorySource(op, new Uint8Array(source)), select);
  if (typeof source !== 'string' && !(source instanceof URL)) {
    invalid(op, `it takes a path or bytes, not ${kindOf(source)}`);
  }
  const file = await open(source).catch((cause: unknown) => {
    throw new SinterError('INVALID_ARGUMENT', `${op}: cannot read ${source}: ${messageOf(cause)}`, { cause });
  });
  try {
    return await readTensors(await fileSource(file, rejecting(op, String(source))), select);
  } finally {
    await file.close();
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
export async function loadSafetensors(source: FileSource): Promise<Record<string, Tensor>> {
  const tensors = await readFile('loadSafetensors', source, ({ entries }) => entries);
  for (const { own } of Object.values(tensors)) own.runtime.markWeight(own.value);
  return tensors;
}
