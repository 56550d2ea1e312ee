import { byteLengthOf, bytesPer, type DType, messageOf, show, type TensorType } from '@sinter/core';

/** One tensor of a file. Its offsets count from the end of the header. */
export interface Entry {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly begin: number;
  readonly end: number;
}

/** What a file says of itself. */
export interface Header {
  /** In the order of their data. */
  readonly entries: readonly Entry[];
  readonly metadata: Readonly<Record<string, unknown>>;
}

/** Throws an error that names the file. */
export type Reject = (problem: string) => never;

const DTYPES = new Map<unknown, DType>([
  ['BOOL', 'bool'],
  ['I8', 'int8'],
  ['U8', 'uint8'],
  ['I16', 'int16'],
  ['U16', 'uint16'],
  ['I32', 'int32'],
  ['U32', 'uint32'],
  ['I64', 'int64'],
  ['U64', 'uint64'],
  ['F16', 'float16'],
  ['BF16', 'bfloat16'],
  ['F32', 'float32'],
  ['F64', 'float64'],
]);

const CODES = new Map([...DTYPES].map(([code, dtype]) => [dtype, code]));

const METADATA = '__metadata__';

/** The format's own limit. */
export const MAX_HEADER_BYTES = 100_000_000;

/** The bytes that give the header's length. */
export const PREFIX_BYTES = 8;

/** How the files start that people most often have in place of the one they want. */
const LOOKALIKES: readonly (readonly [RegExp, string])[] = [
  [/^version /, 'it is a Git LFS pointer; run `git lfs pull`'],
  [
    /^(\xef\xbb\xbf)?\s*\{\s*("|$)/,
    'it is JSON; give an index of shards to loadSafetensors, by a path that ends in .json',
  ],
  [/^PK/, 'it is a zip archive, such as a PyTorch checkpoint; convert it to safetensors'],
  [/^\s*<(!doc|html)/i, 'it is a web page; the download may have failed'],
];

export function headerLengthOf(prefix: Uint8Array, fileBytes: number, reject: Reject): number {
  const bytes = Buffer.from(prefix);
  const length = bytes.readBigUInt64LE();
  if (length <= MAX_HEADER_BYTES && length <= fileBytes - PREFIX_BYTES) return Number(length);
  const lookalike = LOOKALIKES.find(([start]) => start.test(bytes.toString('latin1')));
  if (lookalike) reject(lookalike[1]);
  if (length > MAX_HEADER_BYTES) reject(`it is not a safetensors file: its header would be ${length} bytes long`);
  return reject(`it is cut short: its header needs ${length} bytes, but only ${fileBytes - PREFIX_BYTES} follow`);
}

const isObject = (item: unknown): item is Record<string, unknown> =>
  typeof item === 'object' && item !== null && !Array.isArray(item);

const areCounts = (list: unknown): list is number[] =>
  Array.isArray(list) && list.every((count) => Number.isSafeInteger(count) && count >= 0);

function entryOf(name: string, described: unknown, rejectFile: Reject): Entry {
  const reject: Reject = (problem) => rejectFile(`the tensor ${JSON.stringify(name)} ${problem}`);
  if (!isObject(described)) reject('is not described by an object');
  const { shape, data_offsets: offsets } = described;
  const dtype = DTYPES.get(described.dtype);
  if (!dtype) reject(`has the dtype ${JSON.stringify(described.dtype)}, not one of ${[...DTYPES.keys()].join(', ')}`);
  if (!areCounts(shape)) reject('has no shape of whole numbers, zero or more');
  if (!areCounts(offsets) || offsets.length !== 2) reject('has no data_offsets of two whole numbers, zero or more');
  const [begin, end] = offsets;
  const needed = shape.reduce((total, length) => total * length, bytesPer(dtype));
  if (needed !== end - begin) reject(`is a ${dtype}${show(shape)} of ${needed} bytes, but is given ${end - begin}`);
  return { name, dtype, shape, begin, end };
}

/** The tensors must cover the data exactly, so together they never take more memory than the file's size. */
export function parseHeader(bytes: Uint8Array, dataBytes: number, reject: Reject): Header {
  let header: unknown;
  try {
    header = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    reject(`its header is not JSON (${messageOf(error)})`);
  }
  if (!isObject(header)) reject('its header is not a JSON object');
  const entries = Object.entries(header)
    .filter(([name]) => name !== METADATA)
    .map(([name, described]) => entryOf(name, described, reject))
    .sort((a, b) => a.begin - b.begin || a.end - b.end);
  let covered = 0;
  for (const { name, begin, end } of entries) {
    const tensor = `the tensor ${JSON.stringify(name)}`;
    if (end > dataBytes) reject(`it is cut short: ${tensor} ends at byte ${end} of the data, which has ${dataBytes}`);
    if (begin !== covered)
      reject(`${tensor} ${begin < covered ? 'overlaps' : 'leaves a gap after'} the data before it`);
    covered = end;
  }
  if (covered !== dataBytes) reject(`its last ${dataBytes - covered} bytes belong to no tensor`);
  return { entries, metadata: isObject(header[METADATA]) ? header[METADATA] : {} };
}

/** All that comes before the data of `tensors`, padded so that the data starts at a multiple of 8 bytes. */
export function formatHeader(
  tensors: readonly (TensorType & { readonly name: string })[],
  metadata: Readonly<Record<string, string>>,
  reject: Reject,
): Uint8Array {
  for (const text of [...tensors.map(({ name }) => name), ...Object.entries(metadata).flat()]) {
    if (typeof text !== 'string') reject(`its metadata must be strings, not the ${typeof text} ${String(text)}`);
    if (/\p{Surrogate}/u.test(text)) reject(`${JSON.stringify(text)} is not valid Unicode`);
  }
  let end = 0;
  const described = tensors.map(({ name, dtype, shape }) => {
    if (name === METADATA) reject(`the format keeps the name ${METADATA} for itself`);
    const code = CODES.get(dtype) ?? reject(`the tensor ${JSON.stringify(name)} is ${dtype}, which it cannot hold`);
    const begin = end;
    end += byteLengthOf({ shape, dtype });
    return [name, { dtype: code, shape, data_offsets: [begin, end] }];
  });
  const text = JSON.stringify({ [METADATA]: metadata, ...Object.fromEntries(described) });
  const length = 8 * Math.ceil(Buffer.byteLength(text) / 8);
  if (length > MAX_HEADER_BYTES) reject(`its header would be ${length} bytes, and ${MAX_HEADER_BYTES} is the most`);
  const bytes = Buffer.alloc(PREFIX_BYTES + length, ' ');
  bytes.writeBigUInt64LE(BigInt(length));
  bytes.write(text, PREFIX_BYTES);
  return bytes;
}
