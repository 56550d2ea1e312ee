const FRAME = 1024;
const BANDS = 32;

/** The loudness in each band of each frame. Speech whose phases differ has the same. */
export function spectrumOf(samples) {
  const turns = Array.from({ length: FRAME }, (_, i) => (2 * Math.PI * i) / FRAME);
  const [cos, sin] = [turns.map(Math.cos), turns.map(Math.sin)];
  const bins = FRAME / 2 / BANDS;
  const loudness = [];
  for (let start = 0; start + FRAME <= samples.length; start += FRAME / 2) {
    const frame = cos.map((c, i) => (samples[start + i] * (1 - c)) / 2);
    const dot = (wave, bin) => frame.reduce((sum, x, i) => sum + x * wave[(i * bin) % FRAME], 0);
    for (let band = 0; band < BANDS; band++) {
      const parts = Array.from({ length: bins }, (_, i) => [dot(cos, band * bins + i), dot(sin, band * bins + i)]);
      loudness.push(Math.hypot(...parts.flat()));
    }
  }
  return loudness;
}
