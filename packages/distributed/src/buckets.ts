import {
  byteLengthOf,
  concat,
  type DType,
  div,
  literal,
  narrow,
  reshape,
  sizeOf,
  type TensorType,
  type Value,
} from '@sinter/core';

/** Large enough for a collective to reach the links' full speed, and small beside a GPU's memory. */
const BUCKET_BYTES = 64 << 20;

/** Kernels move this many bytes at a time, where offsets allow. */
const VECTOR_BYTES = 16;

/** Lays many tensors out in a few flat ones, each of one dtype, since every collective has a fixed cost. */
export class Buckets {
  /** For each bucket, the positions among `types` of the tensors in it. */
  private readonly members: number[][] = [];

  constructor(
    private readonly types: readonly TensorType[],
    maxBytes = BUCKET_BYTES,
  ) {
    const open = new Map<DType, { members: number[]; bytes: number }>();
    const isOdd = (index: number): number => Number(byteLengthOf(types[index]) % VECTOR_BYTES !== 0);
    for (const index of [...types.keys()].sort((a, b) => isOdd(a) - isOdd(b))) {
      const bytes = byteLengthOf(types[index]);
      let bucket = open.get(types[index].dtype);
      if (!bucket || bucket.bytes + bytes > maxBytes) {
        bucket = { members: [], bytes: 0 };
        open.set(types[index].dtype, bucket);
        this.members.push(bucket.members);
      }
      bucket.members.push(index);
      bucket.bytes += bytes;
    }
  }

  /** Records the buckets. Dividing here, and not after the sum, keeps 16-bit floats from overflowing. */
  pack(values: readonly Value[], divisor = 1): Value[] {
    return this.members.map((members) => {
      const flat = concat(
        members.map((index) => reshape(values[index], [values[index].size])),
        0,
      );
      return divisor === 1 ? flat : div(flat, literal(divisor, flat.dtype));
    });
  }

  /** Records the tensors as views of the buckets. */
  unpack(buckets: readonly Value[]): Value[] {
    const values = new Array<Value>(this.types.length);
    for (const [bucket, members] of this.members.entries()) {
      let start = 0;
      for (const index of members) {
        const { shape } = this.types[index];
        values[index] = reshape(narrow(buckets[bucket], 0, start, sizeOf(shape)), shape);
        start += sizeOf(shape);
      }
    }
    return values;
  }
}
