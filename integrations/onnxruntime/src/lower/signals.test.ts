import { expect, it } from 'vitest';
import { floats, longs, noise } from '../testing/models.js';
import { expectNumbers, numbersOf, runOp } from '../testing/sessions.js';

it.for([7, 8])('inverts a one-sided transform of length %i, and ignores further frequencies', async (length) => {
  const x = noise([1, length, 1]);
  const spectrum = numbersOf(await runOp('DFT', [x], { onesided: 1 }));
  const longer = floats([...spectrum, 5, 5], [1, spectrum.length / 2 + 1, 2]);
  expectNumbers(
    numbersOf(await runOp('DFT', [longer, longs([length], [])], { onesided: 1, inverse: 1 })),
    numbersOf(x),
  );
});

it('windows each frame of a complex signal', async () => {
  const operands = [floats([1, 2, 3, 4, 5, 6], [1, 3, 2]), longs([1], []), floats([1, 10])];
  expectNumbers(numbersOf(await runOp('STFT', operands, { onesided: 0 })), [31, 42, -29, -38, 53, 64, -47, -56]);
});

it("gives a real signal's first and middle frequencies no imaginary part at all", async () => {
  const spectrum = numbersOf(await runOp('DFT', [noise([1, 20, 1])], { onesided: 1 }));
  expect([spectrum[1], spectrum[21]]).toEqual([0, 0]);
});
