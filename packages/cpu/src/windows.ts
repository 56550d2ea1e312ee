import {
  decode,
  encode,
  type HostArray,
  isFloat,
  type OpOf,
  type Shape,
  type Sliding,
  sizeOf,
  spatialOf,
  type Value,
} from '@sinter/core';
import { filled } from './movement.js';
import { scalarFunction } from './scalars.js';
import { allocate } from './strided.js';

/** For each place of a window, and each tap within it, the spatial position that it covers: −1 in the padding. */
export function tapPositions(spatial: Shape, places: Shape, window: Shape, sliding: Sliding): Int32Array {
  const taps = sizeOf(window);
  const positions = new Int32Array(sizeOf(places) * taps);
  for (let entry = 0; entry < positions.length; entry++) {
    let [place, tap, position, stride] = [Math.floor(entry / taps), entry % taps, 0, 1];
    for (let axis = spatial.length - 1; axis >= 0 && position >= 0; axis--) {
      const reached = (place % places[axis]) * sliding.strides[axis] + (tap % window[axis]) * sliding.dilations[axis];
      const coordinate = reached - sliding.pads[axis][0];
      position = coordinate >= 0 && coordinate < spatial[axis] ? position + coordinate * stride : -1;
      place = Math.floor(place / places[axis]);
      tap = Math.floor(tap / window[axis]);
      stride *= spatial[axis];
    }
    positions[entry] = position;
  }
  return positions;
}

/** Calls `visit` with the start of each run of channels in the windows, and of the run in the image that it covers. */
function forEachTap(image: Shape, windows: Shape, sliding: Sliding, visit: (tap: number, pixel: number) => void): void {
  const spatial = spatialOf(image);
  const [channels, pixels] = [image[image.length - 1], sizeOf(spatial)];
  const middle = spatialOf(windows);
  const positions = tapPositions(spatial, middle.slice(0, spatial.length), middle.slice(spatial.length), sliding);
  for (let sample = 0, tap = 0; sample < image[0]; sample++) {
    for (let entry = 0; entry < positions.length; entry++, tap += channels) {
      if (positions[entry] >= 0) visit(tap, (sample * pixels + positions[entry]) * channels);
    }
  }
}

export function unfold(op: OpOf<'unfold'>, value: Value, data: HostArray): HostArray {
  const result = filled(value, op.fill);
  const channels = value.shape[value.rank - 1];
  forEachTap(value.inputs[0].shape, value.shape, op, (tap, pixel) => {
    for (let i = 0; i < channels; i++) result[tap + i] = data[pixel + i];
  });
  return result;
}

export function fold(op: OpOf<'fold'>, value: Value, data: HostArray): HostArray {
  const { dtype } = value;
  const [windows, add] = [decode(data, dtype), scalarFunction('add', dtype)];
  const totals = allocate(isFloat(dtype) ? 'float64' : dtype, value.size);
  const channels = value.shape[value.rank - 1];
  forEachTap(value.shape, value.inputs[0].shape, op, (tap, pixel) => {
    for (let i = 0; i < channels; i++) totals[pixel + i] = add(totals[pixel + i], windows[tap + i], 0);
  });
  return isFloat(dtype) ? encode(totals, dtype) : totals;
}
