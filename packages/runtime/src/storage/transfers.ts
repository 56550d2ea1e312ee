// Moves evaluated elements as bytes, which compiles nothing whatever their shapes.

import {
  arrayTypeOf,
  byteLengthOf,
  bytesOf,
  type Device,
  type DeviceBuffer,
  type HostArray,
  hostArrayOf,
  invalid,
  type TensorType,
  type Value,
} from '@sinter/core';
import { copyBetweenGpus, type Place } from '@sinter/cuda';
import { failureOf } from '../evaluation/status.js';
import type { Runtime } from '../runtime.js';
import { Storage } from './storage.js';

export function copyBytes(to: Place, from: Place, bytes: number): void {
  if (bytes === 0) return;
  if (to.device.kind === 'cuda' && from.device.kind === 'cuda') {
    copyBetweenGpus(to, from, bytes);
    return;
  }
  // A device copies only from the start of a buffer.
  const prefix = ({ device, buffer }: Place, length: number): Uint8Array => {
    const data = new Uint8Array(length);
    device.download(buffer, data);
    return data;
  };
  const copied = prefix(from, from.offset + bytes).subarray(from.offset);
  const written = to.offset === 0 ? copied : prefix(to, to.offset + bytes);
  if (to.offset > 0) written.set(copied, to.offset);
  to.device.upload(to.buffer, written);
}

export const placeOf = (device: Device, buffer: DeviceBuffer, offset = 0): Place => ({ device, buffer, offset });

/** Computes held values if need be, and throws what a read of them would. It waits only for checks that are in doubt. */
export function verified(runtime: Runtime, values: readonly Value[]): Storage[] {
  const storages = runtime.resolve(values);
  if (storages.some(({ status }) => status?.run.open)) runtime.statuses.fetch();
  for (const { status } of storages) {
    const failure = failureOf(status);
    if (failure) throw failure;
  }
  return storages;
}

/** A held value that takes over `data`, and uploads it only if a program needs it. */
export function keptOnHost(runtime: Runtime, type: TensorType, data: HostArray): Value {
  const storage = new Storage(runtime.device, data.byteLength);
  storage.host = data;
  return runtime.wrap(type, storage);
}

/** A held value over a new buffer, which `fill` writes. */
export function filled(
  runtime: Runtime,
  type: TensorType,
  fill: (buffer: DeviceBuffer, storage: Storage) => void,
): Value {
  const storage = new Storage(runtime.device, byteLengthOf(type));
  if (storage.bytes === 0) return keptOnHost(runtime, type, new (arrayTypeOf(type.dtype))(0));
  storage.buffer = runtime.device.allocate(storage.bytes);
  const value = runtime.wrap(type, storage);
  try {
    fill(storage.buffer, storage);
    return value;
  } catch (error) {
    runtime.release(value);
    throw error;
  }
}

/** A value held by `target`, with the elements of one that `source` holds. Between GPUs it waits for neither. */
export function transfer(source: Runtime, value: Value, target: Runtime): Value {
  if (source === target) return target.hold(value);
  if (source.tracing || target.tracing) {
    invalid('to', 'a compiled function runs on one device: compile each part, and move the tensors between the calls');
  }
  const type = { shape: value.shape, dtype: value.dtype };
  const [storage] = verified(source, [value]);
  if (storage.host) {
    const data = hostArrayOf(value.dtype, value.size);
    bytesOf(data).set(bytesOf(storage.host));
    return keptOnHost(target, type, data);
  }
  const from = placeOf(source.device, storage.onDevice());
  return filled(target, type, (buffer) => copyBytes(placeOf(target.device, buffer), from, storage.bytes));
}
