// Joins tensors along their first axis, and splits them again.

import { byteLengthOf, type HostArray, hostArrayOf, type Shape, type TensorType } from '@sinter/core';
import {
  copyBytes,
  type Elements,
  type Foreign,
  filled,
  isResident,
  keptOnHost,
  placeOf,
  type Resident,
  verified,
} from '@sinter/runtime';

/** A result up to this size comes to the host in one copy, which spares each of its callers a wait of their own. */
const MAX_DOWNLOADED_BYTES = 4 << 20;

type Data = Foreign['data'];

export const shapeOf = (elements: Elements): Shape => (isResident(elements) ? elements.value : elements).shape;

const withRows = ({ shape, dtype }: TensorType, rows: number): TensorType => ({ shape: shape.with(0, rows), dtype });

/** Fills `length` places, of which `start` are taken, by doubling what is there. */
function repeatUpTo(length: number, start: number, copy: (to: number, count: number) => void): void {
  for (let taken = start; taken > 0 && taken < length; taken *= 2) copy(taken, Math.min(taken, length - taken));
}

function joinData(parts: readonly Data[], length: number, make: (length: number) => HostArray): Data {
  if (Array.isArray(parts[0])) {
    const strings = parts.flat() as string[];
    return Array.from({ length }, (_, i) => strings[i % strings.length]);
  }
  const joined = make(length);
  let taken = 0;
  for (const part of parts) {
    joined.set(part as never, taken);
    taken += part.length;
  }
  repeatUpTo(length, taken, (to, count) => joined.copyWithin(to, 0, count));
  return joined;
}

function joinResident(parts: readonly Resident[], rows: number): Resident {
  const [{ runtime, value: first }] = parts;
  const values = parts.map(({ value }) => value);
  const storages = verified(runtime, values);
  if (first.shape[0] === rows) return { runtime, value: runtime.hold(first) };
  const type = withRows(first, rows);
  const hosts = storages.flatMap(({ host }) => (host ? [host] : []));
  if (hosts.length === parts.length) {
    const data = joinData(hosts, (first.size / first.shape[0]) * rows, (length) => hostArrayOf(type.dtype, length));
    return { runtime, value: keptOnHost(runtime, type, data as HostArray) };
  }
  const { device } = runtime;
  const value = filled(runtime, type, (buffer) => {
    let taken = 0;
    for (const storage of storages) {
      copyBytes(placeOf(device, buffer, taken), placeOf(device, storage.onDevice()), storage.bytes);
      taken += storage.bytes;
    }
    const start = placeOf(device, buffer);
    repeatUpTo(byteLengthOf(type), taken, (to, count) => copyBytes(placeOf(device, buffer, to), start, count));
  });
  return { runtime, value };
}

/**
 * Parts of one kind as one tensor of `rows` rows, held if it is resident. The rows that are left over repeat the others,
 * since zeros may be no valid input.
 */
export function joinRows(parts: readonly Elements[], rows: number): Elements {
  if (isResident(parts[0])) return joinResident(parts as Resident[], rows);
  const { data, shape, dtype } = parts[0];
  if (shape[0] === rows) return parts[0];
  const make = (length: number): HostArray => new (data.constructor as Float32ArrayConstructor)(length);
  const all = (parts as Foreign[]).map((part) => part.data);
  return { data: joinData(all, (data.length / shape[0]) * rows, make), shape: shape.with(0, rows), dtype };
}

/** Cuts out `count` rows from `start` on, held if they are resident. */
export type Cutter = (start: number, count: number) => Elements;

/** Waits for a batch's result, which must stay alive, and throws if it failed. */
export async function cutterOf(batch: Elements): Promise<Cutter> {
  const [rows] = shapeOf(batch);
  const cut = (data: Data, start: number, count: number): Data =>
    data.slice((data.length / rows) * start, (data.length / rows) * (start + count));
  if (!isResident(batch)) {
    const { data, shape, dtype } = batch;
    return (start, count) => ({ data: cut(data, start, count), shape: shape.with(0, count), dtype });
  }
  const { runtime, value } = batch;
  if (byteLengthOf(value) <= MAX_DOWNLOADED_BYTES) {
    const data = await runtime.readAsync(value);
    return (start, count) => ({
      runtime,
      value: keptOnHost(runtime, withRows(value, count), cut(data, start, count) as HostArray),
    });
  }
  runtime.resolve([value]);
  await runtime.finished();
  const [storage] = verified(runtime, [value]);
  const { device } = runtime;
  const rowBytes = storage.bytes / rows;
  return (start, count) => ({
    runtime,
    value: filled(runtime, withRows(value, count), (buffer) =>
      copyBytes(placeOf(device, buffer), placeOf(device, storage.onDevice(), start * rowBytes), count * rowBytes),
    ),
  });
}
