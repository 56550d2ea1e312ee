/** Decoded 8-bit pixels, frame after frame and row after row. */
export interface Pixels {
  /** RGB or RGBA, as `stride` says. A grey image has three equal values. */
  readonly data: Uint8Array;
  readonly stride: number;
  readonly frames: number;
  readonly height: number;
  readonly width: number;
  /** How many channels the file itself has. */
  readonly channels: number;
}

/** The values as grey (1), grey and alpha (2), RGB (3) or RGBA (4). */
export function valuesOf({ data, stride }: Pixels, channels: number): Int32Array {
  if (channels === stride) return new Int32Array(data);
  const values = new Int32Array((data.length / stride) * channels);
  const hasAlpha = channels % 2 === 0;
  for (let from = 0, to = 0; from < data.length; from += stride) {
    if (channels < 3) {
      // TensorFlow's weights, on the stored values. sharp's own greyscale works in linear light and differs visibly.
      values[to++] = Math.round(0.299 * data[from] + 0.587 * data[from + 1] + 0.114 * data[from + 2]);
    } else {
      values[to++] = data[from];
      values[to++] = data[from + 1];
      values[to++] = data[from + 2];
    }
    if (hasAlpha) values[to++] = stride === 4 ? data[from + 3] : 255;
  }
  return values;
}
