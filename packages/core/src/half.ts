// Conversions for the 16-bit floats, rounding to nearest with ties to even, as the GPU does.

const single = new Float32Array(1);
const singleBits = new Uint32Array(single.buffer);

export function roundHalfToEven(x: number): number {
  const nearest = Math.round(x);
  return nearest - x === 0.5 && nearest % 2 !== 0 ? 2 * Math.round(x / 2) : nearest;
}

export function toFloat16Bits(x: number): number {
  single[0] = x;
  const sign = (singleBits[0] >>> 16) & 0x8000;
  const magnitude = Math.abs(single[0]);
  if (Number.isNaN(magnitude)) return 0x7fff;
  if (magnitude >= 65520) return sign | 0x7c00;
  if (magnitude < 2 ** -14) return sign | roundHalfToEven(magnitude * 2 ** 24);
  const rebased = (singleBits[0] & 0x7fffffff) - ((127 - 15) << 23);
  return sign | ((rebased + 0xfff + ((rebased >>> 13) & 1)) >>> 13);
}

export function fromFloat16Bits(bits: number): number {
  const exponent = (bits >>> 10) & 0x1f;
  const fraction = bits & 0x3ff;
  if (exponent === 0) return (bits & 0x8000 ? -fraction : fraction) * 2 ** -24;
  const rebased = exponent === 0x1f ? 0xff : exponent + 127 - 15;
  singleBits[0] = ((bits & 0x8000) << 16) | (rebased << 23) | (fraction << 13);
  return single[0];
}

export function toBFloat16Bits(x: number): number {
  if (Number.isNaN(x)) return 0x7fff;
  single[0] = x;
  return (singleBits[0] + 0x7fff + ((singleBits[0] >>> 16) & 1)) >>> 16;
}

export function fromBFloat16Bits(bits: number): number {
  singleBits[0] = bits << 16;
  return single[0];
}
