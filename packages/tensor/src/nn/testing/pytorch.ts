import { readFileSync } from 'node:fs';
import * as sn from '../../index.js';

/** What pytorch.py found, by the name of the case. */
export const PYTORCH = JSON.parse(readFileSync(new URL('pytorch.json', import.meta.url), 'utf8'));

const waveAt = (i, phase) => Math.sin(i * 1.7 + phase);

export function wave(shape, phase) {
  const length = shape.reduce((a, b) => a * b, 1);
  return sn.tensor(
    Float64Array.from({ length }, (_, i) => waveAt(i, phase)),
    shape,
  );
}

export function digest(x) {
  const numbers = Array.from(x.dataSync(), Number);
  return [0.3, 1.9].map((phase) => numbers.reduce((total, y, i) => total + y * waveAt(i, phase), 0));
}
