import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/** A protocol buffer's fields by number. Of a repeated field, the last. */
function fieldsOf(bytes) {
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) return value;
    }
  };
  const take = (length) => {
    at += length;
    return bytes.subarray(at - length, at);
  };
  const readers = { 0: varint, 1: () => take(8), 2: () => take(varint()), 5: () => take(4) };
  const fields = {};
  while (at < bytes.length) {
    const key = varint();
    fields[key >> 3] = readers[key & 7]();
  }
  return fields;
}

/** The summaries of one run as [tag, step, value]. A histogram's value is its buckets' numbers in a row. */
export function summariesIn(folder) {
  const file = readFileSync(join(folder, readdirSync(folder)[0]));
  const summaries = [];
  for (let at = 0; at < file.length; at += 16 + file.readUInt32LE(at)) {
    const event = fieldsOf(file.subarray(at + 12, at + 12 + file.readUInt32LE(at)));
    if (!event[5]) continue;
    const { 1: tag, 2: scalar, 8: tensor } = fieldsOf(fieldsOf(event[5])[1]);
    const value = scalar ? scalar.readFloatLE() : [...new Float64Array(Uint8Array.from(fieldsOf(tensor)[4]).buffer)];
    summaries.push([String(tag), event[2], value]);
  }
  return summaries;
}
