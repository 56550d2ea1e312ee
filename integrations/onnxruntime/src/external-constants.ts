// The constants that ONNX Runtime leaves to Sinter to read: an outer graph's, in an external file, used in a subgraph.

import { closeSync, openSync, readSync, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { bytesOf, bytesPer, hostArrayOf, invalid, messageOf, type Shape, show, sizeOf } from '@sinter/core';
import type { OrtExternalData, OrtGraph, OrtTensor, OrtValueInfo } from '@sinter/native';
import { pathWithin } from '@sinter/runtime';
import { storedTypeOf, typeNameOf } from './element-types.js';

/** Node cannot read 2 GiB in one call. */
const MAX_READ_BYTES = 2 ** 30;

/** Its elements are read when they are wanted, and not kept, so that a model's weights are never all in memory. */
class ExternalConstant implements OrtTensor {
  constructor(
    private readonly name: string,
    readonly type: number,
    readonly shape: Shape,
    private readonly place: OrtExternalData,
  ) {}

  /** It blocks, so it is for the small constants that decide whether a node is claimed. */
  get data(): ArrayBuffer {
    const { path, bytes } = this.prepare();
    const file = openSync(path, 'r');
    try {
      for (let done = 0; done < bytes.length; )
        done += this.progress(readSync(file, bytes, this.rangeFrom(bytes, done)));
    } finally {
      closeSync(file);
    }
    return bytes.buffer as ArrayBuffer;
  }

  async read(): Promise<ArrayBuffer> {
    const { path, bytes } = this.prepare();
    const file = await open(path);
    try {
      for (let done = 0; done < bytes.length; ) {
        done += this.progress((await file.read({ buffer: bytes, ...this.rangeFrom(bytes, done) })).bytesRead);
      }
    } finally {
      await file.close();
    }
    return bytes.buffer as ArrayBuffer;
  }

  /** The file's path and room for the elements, once the file is known to hold them. */
  private prepare(): { path: string; bytes: Uint8Array } {
    const { model, file, offset, bytes } = this.place;
    const { dtype, shape } = storedTypeOf(this) ?? this.reject('Sinter does not have its type');
    const needed = sizeOf(shape) * bytesPer(dtype);
    if (bytes !== 0 && bytes !== needed)
      this.reject(`a ${typeNameOf(this.type)}${show(this.shape)} is not ${bytes} bytes long`);
    const folder = dirname(model);
    const path = join(folder, pathWithin(folder, file) ?? this.reject("that is outside the model's folder"));
    if (offset < 0 || offset + needed > this.lengthOf(path)) this.reject(`it ends before byte ${offset + needed}`);
    return { path, bytes: bytesOf(hostArrayOf(dtype, sizeOf(shape))) };
  }

  private lengthOf(path: string): number {
    try {
      const found = statSync(path);
      if (found.isFile()) return found.size;
    } catch (error) {
      this.reject(messageOf(error));
    }
    return this.reject('that is not a file');
  }

  private rangeFrom(bytes: Uint8Array, offset: number): { offset: number; length: number; position: number } {
    return { offset, length: Math.min(bytes.length - offset, MAX_READ_BYTES), position: this.place.offset + offset };
  }

  private progress(bytesRead: number): number {
    return bytesRead || this.reject('it was cut short while it was read');
  }

  private reject(problem: string): never {
    return invalid('create', `cannot read the constant '${this.name}' from '${this.place.file}': ${problem}`);
  }
}

function withConstant(value: OrtValueInfo): OrtValueInfo {
  const { name, type, shape, external } = value;
  if (!external) return value;
  if (type === undefined || !shape?.every((size) => typeof size === 'number')) {
    invalid('create', `a subgraph declares the constant '${name}' without its type and sizes`);
  }
  return { ...value, constant: new ExternalConstant(name, type, shape as Shape, external) };
}

/** The graph, with a `constant` for each of its values that is `external`. */
export const withExternalConstants = (graph: OrtGraph): OrtGraph => ({
  ...graph,
  values: graph.values.map(withConstant),
});

/** A constant's bytes. Those in a file are read off the JavaScript thread. */
export const memoryOf = async (constant: OrtTensor): Promise<ArrayBuffer> =>
  constant instanceof ExternalConstant ? constant.read() : (constant.data as ArrayBuffer);
