import { random } from '@sinter/core';
import { expect, test } from 'vitest';
import { philox } from './random.js';
import { compute, given } from './testing/numbers.js';

const words = (text) => text.split(' ').map((word) => Number.parseInt(word, 16));

// The known answers that Random123 publishes for Philox4x32-10.
test.each([
  ['0 0 0 0', '0 0', '6627e8d5 e169c58d bc57ac4c 9b00dbd8'],
  ['ffffffff ffffffff ffffffff ffffffff', 'ffffffff ffffffff', '408f276d 41c83b0e a20bc7c6 6d5451fd'],
  ['243f6a88 85a308d3 13198a2e 03707344', 'a4093822 299f31d0', 'd16cfe09 94fdcceb 5001e420 24126ea1'],
])('Philox at counter %s', (counter, key, expected) => {
  expect(philox(words(counter), words(key))).toEqual(words(expected));
});

test('element i is the top 24 bits of word i mod 4 at counter ⌊i / 4⌋', () => {
  const bits = [0, 1].flatMap((block) => philox([block, 0, 0, 0], [3, 4])).slice(0, 6);
  expect(compute(random(given([3, 4], [2], 'uint32'), [2, 3]))).toEqual(bits.map((word) => (word >>> 8) / 2 ** 24));
});
