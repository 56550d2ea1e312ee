// A fingerprint adds every element, with a random sign, into one of 256 sums. The distance between two fingerprints is
// that between their tensors, give or take 5%, so a kilobyte stands for a result of any size.

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PACKAGE } from '../paths.js';
import { bitsAt } from './noise.js';

const BUCKETS = 256;

/** By the name of each part of a result. */
export type Fingerprints = Readonly<Record<string, ArrayLike<number>>>;

/** Of arrays that are taken together. references.py makes the same. */
export function fingerprintOf(arrays: Iterable<ArrayLike<number>>): Float64Array {
  const sums = new Float64Array(BUCKETS);
  let [seed, longest] = [9000, 0];
  for (const data of arrays) {
    for (let i = 0; i < data.length; i++) sums[i % BUCKETS] += (2 * (bitsAt(i, seed) >>> 23) - 1) * data[i];
    longest = Math.max(longest, data.length);
    seed++;
  }
  return sums.subarray(0, longest);
}

export const REFERENCES = join(PACKAGE, 'references.json');

/** For each work's key and each part, a fingerprint as float32 in base64. */
export type References = Record<string, Record<string, string>>;

export const readReferences = (): References => JSON.parse(readFileSync(REFERENCES, 'utf8'));

/** PyTorch's result in float32. */
export function referenceFor(key: string): Fingerprints {
  const parts = readReferences()[key];
  if (!parts) throw new Error(`references.json has no '${key}'. Run node conformance/dist/benchmarks/record.js`);
  const floatsOf = (text: string) => new Float32Array(Uint8Array.from(Buffer.from(text, 'base64')).buffer);
  return Object.fromEntries(Object.entries(parts).map(([name, text]) => [name, floatsOf(text)]));
}
