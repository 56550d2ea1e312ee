import {
  accumulatorOf,
  axesUpTo,
  axisOf,
  type Complex,
  cast,
  cosineWindow,
  dim,
  equal,
  expandDims,
  fft,
  framesOf,
  full,
  invalid,
  inverseFft,
  inverseRealFft,
  iota,
  mapParts,
  moveAxis,
  mul,
  narrow,
  oneSidedLength,
  rem,
  sameShape,
  squeeze,
  stack,
  type Value,
  where,
  withinLimit,
  withLength,
} from '@sinter/core';
import type { LoweredNode, Rule, Rules } from './node.js';

interface Signal extends Complex {
  readonly isReal: boolean;
}

/** A signal's last axis holds its real part, and may hold its imaginary part. `arrange` is applied to each. */
function partsOf(op: string, signal: Value, arrange: (part: Value) => Value): Signal {
  const count = signal.shape[signal.rank - 1];
  if (signal.rank < 2 || (count !== 1 && count !== 2)) invalid(op, 'the last axis must hold one part or two');
  const part = (index: number): Value => cast(squeeze(narrow(signal, -1, index, 1), [-1]), accumulatorOf(signal.dtype));
  const [real, isReal] = [arrange(part(0)), count === 1];
  return { real, imag: isReal ? full(real.dims, 0, real.dtype) : arrange(part(1)), isReal };
}

function forward(signal: Signal, length: number, oneSided: boolean): Complex {
  const { real, imag } = fft(mapParts(signal, (part) => withLength(part, length)));
  // A real signal's first and middle frequencies are real. Rounding there would decide between phases of π and −π.
  const spectrum = { real, imag: signal.isReal ? where(equal(rem(mul(iota(length), 2), length), 0), 0, imag) : imag };
  return oneSided ? mapParts(spectrum, (part) => withLength(part, oneSidedLength(length))) : spectrum;
}

function transform(node: LoweredNode): Value {
  const [x] = node.inputs;
  const axis = axisOf('dft', node.since < 20 ? node.number('axis', 1) : (node.integers(2)?.[0] ?? -2), x.rank);
  if (axis === x.rank - 1) invalid('dft', 'the last axis holds the parts of a number, and cannot be transformed');
  const signal = partsOf('dft', x, (part) => moveAxis(part, axis, -1));
  const [inverse, oneSided] = [node.flag('inverse'), node.flag('onesided')];
  const length = node.integers(1)?.[0] ?? (inverse && oneSided ? 2 * (x.shape[axis] - 1) : x.shape[axis]);
  if (length < 1) invalid('dft', `the length must be positive, not ${length}`);
  const restored = (part: Value): Value => cast(moveAxis(part, -1, axis), x.dtype);
  if (inverse && oneSided) return expandDims(restored(inverseRealFft(signal, length)), -1);
  const { real, imag } = inverse
    ? inverseFft(mapParts(signal, (part) => withLength(part, length)))
    : forward(signal, length, oneSided);
  return stack([real, imag].map(restored), -1);
}

function shortTimeTransform(node: LoweredNode): Value {
  const [x] = node.inputs;
  const window = node.optional(2);
  if (x.rank !== 2 && x.rank !== 3) invalid('stft', 'the signal must be [batch, samples, parts]');
  const length = node.integers(3)?.[0] ?? window?.size ?? x.shape[1];
  if (window && !sameShape(window.shape, [length])) invalid('stft', `the window must be [${length}], as a frame is`);
  // PyTorch exports a real signal without its last axis.
  const frames = partsOf('stft', x.rank === 2 ? expandDims(x, -1) : x, (part) => {
    const cut = framesOf(part, length, node.integers(1)?.[0] ?? 0);
    return window ? mul(cut, cast(window, cut.dtype)) : cut;
  });
  const { real, imag } = forward(frames, length, node.flag('onesided', true));
  return cast(stack([real, imag], -1), x.dtype);
}

const cosines = (...coefficients: number[]): Rule => ({
  hostInputs: [0],
  lower(node) {
    const [length] = node.sizes(0) ?? [];
    return cosineWindow(
      coefficients,
      length,
      node.flag('periodic', true) ? length : dim.sub(length, 1),
      node.outputDtype,
    );
  },
});

const toMel = (hertz: number): number => 2595 * Math.log10(1 + hertz / 700);
const toHertz = (mel: number): number => 700 * (10 ** (mel / 2595) - 1);

/** Triangular filters, whose corners are evenly spaced in mels and then rounded down to whole frequency bins. */
function melFilters(node: LoweredNode): Value {
  const [filters, length, rate, lowest, highest] = axesUpTo(5).map((index) => Number(node.scalars(index)?.[0]));
  const bins = oneSidedLength(length);
  const binOf = (hertz: number): number => Math.floor(((length + 1) * hertz) / rate);
  if (filters < 0 || ![lowest, highest].every((edge) => binOf(edge) >= 0 && binOf(edge) < bins)) {
    invalid('melWeightMatrix', `${filters} filters from ${lowest} to ${highest} Hz do not fit a rate of ${rate} Hz`);
  }
  withinLimit('melWeightMatrix', bins * Math.max(filters, 1), 'numbers');
  const step = (toMel(highest) - toMel(lowest)) / (filters + 2);
  const corners = axesUpTo(filters + 2).map((i) => binOf(toHertz(toMel(lowest) + i * step)));
  const weightOf = (bin: number, [left, peak, right]: number[]): number => {
    if (bin === peak) return 1;
    return Math.max(0, bin < peak ? (bin - left) / (peak - left) : (right - bin) / (right - peak));
  };
  const weights = axesUpTo(bins).flatMap((bin) => axesUpTo(filters).map((i) => weightOf(bin, corners.slice(i, i + 3))));
  return node.host.constant(weights, [bins, filters], node.outputDtype);
}

const TRANSFORM_SIZES = "the transform's length, the step between frames, and whether the signal is complex";

export const SIGNALS: Rules = {
  DFT: { pins: TRANSFORM_SIZES, hostInputs: [1, 2], lower: transform },
  STFT: { pins: TRANSFORM_SIZES, hostInputs: [1, 3], lower: shortTimeTransform },
  HannWindow: cosines(0.5, -0.5),
  HammingWindow: cosines(25 / 46, -21 / 46),
  BlackmanWindow: cosines(0.42, -0.5, 0.08),
  MelWeightMatrix: { pins: 'all its inputs', hostInputs: [0, 1, 2, 3, 4], lower: melFilters },
};
