/** The high word of the product of two 32-bit words. */
function multiplyHigh(a: number, b: number): number {
  const low = (a & 0xffff) * b;
  return Math.floor(((a >>> 16) * b + Math.floor(low / 0x10000)) / 0x10000);
}

/** Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). */
export function philox(counter: readonly number[], key: readonly number[]): number[] {
  let [a, b, c, d] = counter;
  let [k0, k1] = key;
  for (let round = 0; round < 10; round++) {
    const nextA = (multiplyHigh(0xcd9e8d57, c) ^ b ^ k0) >>> 0;
    const nextC = (multiplyHigh(0xd2511f53, a) ^ d ^ k1) >>> 0;
    b = Math.imul(0xcd9e8d57, c) >>> 0;
    d = Math.imul(0xd2511f53, a) >>> 0;
    a = nextA;
    c = nextC;
    k0 = (k0 + 0x9e3779b9) >>> 0;
    k1 = (k1 + 0xbb67ae85) >>> 0;
  }
  return [a, b, c, d];
}

export function uniform(key: Uint32Array, length: number): Float32Array {
  const result = new Float32Array(length);
  const words = [...key];
  for (let block = 0; 4 * block < length; block++) {
    const bits = philox([block >>> 0, Math.floor(block / 2 ** 32), 0, 0], words);
    for (let i = 0; i < 4 && 4 * block + i < length; i++) result[4 * block + i] = (bits[i] >>> 8) * 2 ** -24;
  }
  return result;
}
