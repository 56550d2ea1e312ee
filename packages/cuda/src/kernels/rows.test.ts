import * as s from '@sinter/core';
import { expect, test } from 'vitest';
import { layerNorm } from '../../../cpu/src/testing/row-cases.js';
import { kernelsFor } from './index.js';

function sourceOf(normalise, shape, specialised) {
  const x = s.parameter({ shape, dtype: 'float32' });
  const [{ body }] = s.complete(s.compileGraph({ parameters: [x], outputs: [normalise(x)] }, 'fp32')).main.program
    .steps;
  return kernelsFor(s.inflate(body), specialised).kernels[0].source;
}

test('a few sources serve the softmax of every sequence length', () => {
  const sources = s.axesUpTo(500).map((i) => sourceOf(s.softmax, [2, 12, 13 + i, 13 + i], false));
  expect(new Set(sources).size).toBe(2);
});

test.each([
  ['softmax', s.softmax, 128, 4, 0],
  ['layer norm', layerNorm, 768, 3, 2],
])('a %s loads each element once, 16 bytes at a time', (_, normalise, length, loads, barriers) => {
  const source = sourceOf(normalise, [49152, length], true);
  expect(source.match(/\*\(const Pack<.*?>/g)).toEqual(Array(loads).fill('*(const Pack<float, 4>'));
  expect(source.match(/__syncthreads/g) ?? []).toHaveLength(barriers);
});
