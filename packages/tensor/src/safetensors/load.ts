import { constants, type FileHandle, open } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { bytesOf, hostArrayOf, invalid, kindOf, messageOf, SinterError, sizeOf } from '@sinter/core';
import { currentRuntime } from '../device.js';
import { dispose } from '../scope.js';
import { Tensor } from '../tensor.js';
import {
  type Entry,
  type Header,
  headerLengthOf,
  MAX_HEADER_BYTES,
  PREFIX_BYTES,
  parseHeader,
  type Reject,
} from './header.js';
import { parseShardIndex } from './shard-index.js';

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
const MAX_READ_BYTES = 2 ** 30;

const rejecting =
  (op: string, label: string): Reject =>
  (problem) =>
    invalid(op, `cannot read ${label}: ${problem}`);

function memorySource(op: string, bytes: Uint8Array): Source {
  const reject = rejecting(op, 'the bytes');
  return {
    size: bytes.length,
    reject,
    async read(into, position) {
      if (bytes.length < position + into.length) reject('they were transferred while they were read');
      into.set(bytes.subarray(position, position + into.length));
    },
  };
}

async function fileSource(file: FileHandle, reject: Reject): Promise<Source> {
  const status = await file.stat();
  if (!status.isFile()) reject(status.isDirectory() ? 'it is a folder' : 'it is not a regular file');
  async function read(into: Uint8Array, position: number): Promise<void> {
    for (let done = 0; done < into.length; ) {
      const { bytesRead } = await file.read(into, done, Math.min(into.length - done, MAX_READ_BYTES), position + done);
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
      const data = hostArrayOf(dtype, sizeOf(shape));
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
async function withFile<Result>(
  op: string,
  path: string | URL,
  use: (source: Source) => Promise<Result>,
): Promise<Result> {
  // Opening a pipe would otherwise wait for its writer.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch((cause: unknown) => {
    throw new SinterError('INVALID_ARGUMENT', `${op}: cannot read ${path}: ${messageOf(cause)}`, { cause });
  });
  try {
    return await use(await fileSource(file, rejecting(op, String(path))));
  } finally {
    await file.close();
  }
}

/** The selected tensors of a file by name, on the current device. */
export async function readFile(op: string, source: FileSource, select: Selection): Promise<Record<string, Tensor>> {
  if (ArrayBuffer.isView(source)) return readTensors(memorySource(op, bytesOf(source)), select);
  if (source instanceof ArrayBuffer) return readTensors(memorySource(op, new Uint8Array(source)), select);
  if (typeof source !== 'string' && !(source instanceof URL)) {
    invalid(op, `it takes a path or bytes, not ${kindOf(source)}`);
  }
  return withFile(op, source, (file) => readTensors(file, select));
}

const named =
  (names: ReadonlySet<string>): Selection =>
  ({ entries }, reject) => {
    const held = new Set(entries.map(({ name }) => name));
    for (const name of names) {
      if (!held.has(name)) reject(`it lacks the tensor ${JSON.stringify(name)}, which the index places in it`);
    }
    return entries.filter(({ name }) => names.has(name));
  };

/** The tensors that an index names. Every shard's header is checked before a tensor is allocated. */
async function readShards(op: string, index: string | URL): Promise<Record<string, Tensor>> {
  const shards = await withFile(op, index, async ({ size, reject, read }) => {
    if (size > MAX_HEADER_BYTES) reject(`it has ${size} bytes, and an index has at most ${MAX_HEADER_BYTES}`);
    const bytes = new Uint8Array(size);
    await read(bytes, 0);
    return parseShardIndex(bytes, index instanceof URL ? fileURLToPath(index) : index, reject);
  });
  for (const [path, names] of shards) await readFile(op, path, (...file) => named(names)(...file).slice(0, 0));
  const tensors: Record<string, Tensor> = Object.create(null);
  try {
    for (const [path, names] of shards) Object.assign(tensors, await readFile(op, path, named(names)));
    return tensors;
  } catch (error) {
    dispose(tensors);
    throw error;
  }
}

const isIndex = (source: FileSource): source is string | URL =>
  /\.json$/i.test(source instanceof URL ? source.pathname : typeof source === 'string' ? source : '');

/**
 * Reads a safetensors file, given as a path, a `file:` URL or its bytes, onto the current device. The tensors are
 * marked as weights, so a transform of one, such as a change of layout or precision, is done once and kept. A path that
 * ends in `.json` is an index of shards, which are read from its folder.
 *
 * @returns The tensors by name, in an object with no prototype. They belong to no scope.
 * @example
 * const weights = await sn.loadSafetensors('model.safetensors');
 */
export async function loadSafetensors(source: FileSource): Promise<Record<string, Tensor>> {
  const op = 'loadSafetensors';
  const tensors = await (isIndex(source) ? readShards(op, source) : readFile(op, source, ({ entries }) => entries));
  for (const { own } of Object.values(tensors)) own.runtime.markWeight(own.value);
  return tensors;
}
