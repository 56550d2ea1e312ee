import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { expectClose, list, noise } from '../testing/values.js';

const SHAPE = [2, 3, 4, 8];
const x = noise(SHAPE);
const places = [
  [0, 1, 2, 3],
  [7, 90, 5, 1000],
];
const positions = sn.tensor(places, { dtype: 'int32' });

function byDefinition(frequencies, interleaved, rows = places) {
  const result = list(x);
  for (let start = 0; start < result.length; start += 8) {
    const position = rows[Math.floor(start / 96)][(start / 8) % 4];
    for (const [i, frequency] of frequencies.entries()) {
      const [a, b] = interleaved ? [start + 2 * i, start + 2 * i + 1] : [start + i, start + i + frequencies.length];
      const [cos, sin] = [Math.cos(position * frequency), Math.sin(position * frequency)];
      [result[a], result[b]] = [result[a] * cos - result[b] * sin, result[a] * sin + result[b] * cos];
    }
  }
  return result;
}

test.each([false, true])('it rotates each pair by its angle (interleaved: %s)', (interleaved) => {
  const usual = [1, 0.1, 0.01, 0.001];
  expectClose(sn.rotary(x, positions, { interleaved }), byDefinition(usual, interleaved), 1e-4);
  expectClose(sn.rotary(x, sn.arange(4), { interleaved }), byDefinition(usual, interleaved, [places[0], places[0]]));
  expectClose(sn.rotary(x, positions, { base: 16, width: 4, interleaved }), byDefinition([1, 0.25], interleaved), 1e-4);
  const frequencies = [0.5, 0.125, 0.25];
  const scaled = sn.rotary(x, positions, { frequencies: sn.tensor(frequencies), interleaved });
  expectClose(scaled, byDefinition(frequencies, interleaved));
});

test('in 16 bits the angles keep their precision', () => {
  const result = sn.rotary(x.cast('bfloat16'), positions);
  expect(result.dtype).toBe('bfloat16');
  expectClose(result, sn.rotary(x, positions), 1e-2);
});

test('its gradient is the opposite rotation', () => {
  const direction = noise(SHAPE);
  const gradient = sn.grad((given) => sn.rotary(given, positions).mul(direction).sum())(x);
  expectClose(gradient, sn.rotary(direction, positions.neg()));
});

test.each([
  [[x.reshape([6, 4, 8]), positions], 'it takes [batch, heads'],
  [[x, sn.arange(5)], 'the positions must be [4] or [2, 4]'],
  [[x, positions, { width: 3 }], 'must be even'],
  [[x, positions, { base: 0 }], 'the base must be'],
  [[x, positions, { frequencies: sn.ones([5]) }], 'up to 4 frequencies'],
  [[x, positions, { frequencies: sn.ones([4]), base: 2 }], 'take the place of'],
])('bad argument %#', (args, words) => expect(() => sn.rotary(...args)).toThrow(words));
