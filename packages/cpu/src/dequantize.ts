import { decode, type HostArray, type OpOf, type Value } from '@sinter/core';

export function dequantize(op: OpOf<'dequantize'>, value: Value, data: readonly HostArray[]): Float32Array {
  const { bits, blockSize } = op;
  const packed = data[0] as Uint8Array;
  const [scales, zeros] = data.slice(1).map((each, i) => decode(each, value.inputs[i + 1].dtype) as ArrayLike<number>);
  const table = op.table && Float32Array.from(op.table);
  const [result, mask, shift] = [new Float32Array(value.size), 2 ** bits - 1, Math.log2(8 / bits)];
  for (let block = 0, at = 0; block < scales.length; block++) {
    const [scale, zero] = [Math.fround(scales[block]), zeros ? Math.fround(zeros[block]) : (op.zero as number)];
    for (const end = at + blockSize; at < end; at++) {
      const field = (packed[at >>> shift] >> ((at * bits) & 7)) & mask;
      result[at] = (table ? table[field] : Math.fround(field - zero)) * scale;
    }
  }
  return result;
}
