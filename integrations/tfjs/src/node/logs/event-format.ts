// TensorBoard's files: `tensorflow.Event` protocol buffers in TFRecord frames. Field numbers are those of event.proto,
// summary.proto and tensor.proto.

function varint(value: number): Buffer {
  const bytes: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(value));
  for (; rest > 127n; rest >>= 7n) bytes.push(Number(rest & 127n) | 128);
  return Buffer.from([...bytes, Number(rest)]);
}

const field = (id: number, wireType: number, ...parts: Uint8Array[]): Buffer =>
  Buffer.concat([varint(id * 8 + wireType), ...parts]);

const integer = (id: number, value: number): Buffer => field(id, 0, varint(value));
const double = (id: number, value: number): Buffer => field(id, 1, new Uint8Array(Float64Array.of(value).buffer));
const float = (id: number, value: number): Buffer => field(id, 5, new Uint8Array(Float32Array.of(value).buffer));
const text = (id: number, value: string): Buffer => nested(id, Buffer.from(value));

function nested(id: number, ...parts: Uint8Array[]): Buffer {
  const body = Buffer.concat(parts);
  return field(id, 2, varint(body.length), body);
}

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? (crc >>> 1) ^ 0x82f63b78 : crc >>> 1;
  return crc;
});

export function crc32c(bytes: Uint8Array): number {
  let crc = ~0;
  for (const byte of bytes) crc = CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

function maskedChecksum(bytes: Uint8Array): Buffer {
  const crc = crc32c(bytes);
  const masked = Buffer.alloc(4);
  masked.writeUInt32LE((((crc >>> 15) | (crc << 17)) + 0xa282ead8) >>> 0);
  return masked;
}

function eventRecord(...fields: Buffer[]): Buffer {
  const event = Buffer.concat([double(1, Date.now() / 1000), ...fields]);
  const length = Buffer.alloc(8);
  length.writeBigUInt64LE(BigInt(event.length));
  return Buffer.concat([length, maskedChecksum(length), event, maskedChecksum(event)]);
}

const summaryRecord = (tag: string, step: number, ...value: Buffer[]): Buffer =>
  eventRecord(integer(2, step), nested(5, nested(1, text(1, tag), ...value)));

/** The record that opens every file. */
export const versionRecord = (): Buffer => eventRecord(text(3, 'brain.Event:2'));

function metadata(plugin: string, description = ''): Buffer {
  return nested(9, nested(1, text(1, plugin)), text(3, description));
}

export function scalarRecord(tag: string, step: number, value: number, description?: string): Buffer {
  return summaryRecord(tag, step, float(2, value), ...(description ? [metadata('scalars', description)] : []));
}

export type Bucket = [left: number, right: number, count: number];

const DT_DOUBLE = 2;

export function histogramRecord(tag: string, step: number, buckets: readonly Bucket[], description?: string): Buffer {
  const shape = nested(2, nested(2, integer(1, buckets.length)), nested(2, integer(1, 3)));
  const content = nested(4, new Uint8Array(Float64Array.from(buckets.flat()).buffer));
  return summaryRecord(
    tag,
    step,
    nested(8, integer(1, DT_DOUBLE), shape, content),
    metadata('histograms', description),
  );
}
