import { expect, test } from 'vitest';
import { traverse } from '../graph.js';
import { fft, inverseFft } from './fourier.js';
import { known, numbersIn } from './testing/known-values.js';

const signal = (length: number, pace: number) => Array.from({ length }, (_, i) => Math.fround(Math.sin(i * i * pace)));

// One matmul; two factors; three; a prime; and a prime times a small factor.
test.each([1, 12, 360, 32768, 131, 524])('fft of length %i is the sum that defines it', (length) => {
  const [real, imag] = [signal(2 * length, 0.7), signal(2 * length, 1.3)];
  const spectrum = fft({ real: known(real, [2, length]), imag: known(imag, [2, length]) });
  const [gotReal, gotImag] = [numbersIn(spectrum.real), numbersIn(spectrum.imag)];
  for (let k = 0; k < length; k += Math.ceil(length / 37)) {
    let [sumReal, sumImag] = [0, 0];
    for (let j = 0; j < length; j++) {
      const angle = (-2 * Math.PI * j * k) / length;
      sumReal += real[length + j] * Math.cos(angle) - imag[length + j] * Math.sin(angle);
      sumImag += real[length + j] * Math.sin(angle) + imag[length + j] * Math.cos(angle);
    }
    const error = Math.hypot(gotReal[length + k] - sumReal, gotImag[length + k] - sumImag);
    expect(error / Math.sqrt(length)).toBeLessThan(1e-5);
  }
  const restored = numbersIn(inverseFft(spectrum).imag);
  expect(restored.every((value, i) => Math.abs(value - imag[i]) < 1e-5)).toBe(true);
});

test('a long prime length needs no matrix of its size', () => {
  const length = 100_003;
  const { real } = fft({ real: known(signal(length, 1)), imag: known(signal(length, 2)) });
  expect(Math.max(...traverse([real]).map(({ size }) => size))).toBeLessThan(4 * length);
});
