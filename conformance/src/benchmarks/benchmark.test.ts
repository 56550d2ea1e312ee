import { expect, test } from 'vitest';
import { relativeError } from '../parity.js';
import { benchmarkOf, parityOf } from './benchmark.js';
import { fingerprintOf, readReferences, referenceFor } from './fingerprint.js';
import { noise } from './noise.js';
import { BENCHMARKS } from './table.js';

test('fingerprints are as far apart as their tensors, wherever the fault lies', () => {
  const right = noise(100_000, 1, 0.5);
  const faults = [
    right.map((x, i) => x + 0.01 * Math.sin(i)),
    right.map((x) => x + 0.01),
    right.with(77_777, 30),
    right.map((_, i) => right[i < 512 ? i ^ 256 : i]),
  ];
  for (const wrong of faults) {
    const estimate = relativeError(fingerprintOf([wrong]), fingerprintOf([right]));
    expect(Math.abs(Math.log(estimate / relativeError(wrong, right)))).toBeLessThan(0.2);
  }
  expect(relativeError(fingerprintOf([right.with(9, Number.NaN)]), fingerprintOf([right]))).toBeNaN();
});

test('every benchmark has a reference and a name of its own, and follows its twin', () => {
  expect(Object.keys(readReferences()).sort()).toEqual([...new Set(BENCHMARKS.map(({ key }) => key))].sort());
  const names = BENCHMARKS.map(({ name }) => name);
  expect(new Set(names).size).toBe(names.length);
  expect(BENCHMARKS.filter(({ twin }, i) => twin && !names.slice(0, i).includes(twin))).toEqual([]);
  expect(BENCHMARKS.filter(({ section }) => section === 'headline')).toHaveLength(18);
});

test('each part of a training step is checked', () => {
  const row = BENCHMARKS.find(({ name }) => name === 'train-tiny-resnet50-tensor-bf16');
  const right = referenceFor(row.key);
  expect(parityOf(right, row)).toMatchObject({ error: 0, problems: [] });
  expect(Object.keys(right)).toHaveLength(5);
  for (const part of Object.keys(right)) {
    const { error, problems } = parityOf({ ...right, [part]: right[part].map((x) => 1.3 * x) }, row);
    expect(error > 0.29 || problems[0].includes(part)).toBe(true);
  }
});

test('a result that does not depend on its input fails', async () => {
  const [{ key }] = BENCHMARKS.filter(({ needsGpu }) => !needsGpu);
  const results = async () => referenceFor(key);
  const job = { run: async () => 1, results, decoy: results, dispose: async () => {} };
  const { problems } = await benchmarkOf({ key, precision: 'fp32', open: async () => job }).measure({});
  expect(problems).toEqual(['another input passes too']);
});
