import { expect, test } from 'vitest';
import { speechParity } from './speech-parity.js';

const speech = (length, level = 1) => [new Float32Array(length).fill(level)];

const parityOf = (outputsOf) =>
  speechParity(
    Array.from({ length: 16 }, (_, request) => ({ request, outputs: outputsOf(request) })),
    async (request) => speech(10 + request),
  );

test('a sentence of another length is passed over, but not a whole stretch of them', async () => {
  expect((await parityOf((request) => speech(10 + request + (request % 4 === 0)))).error).toBe(0);
  expect((await parityOf((request) => speech(10 + request + (request >= 12)))).problems).toHaveLength(1);
});

test('an error late in the run is found', async () => {
  expect((await parityOf((request) => speech(10 + request, request < 12 ? 1 : 1.5))).error).toBeCloseTo(0.5);
});
