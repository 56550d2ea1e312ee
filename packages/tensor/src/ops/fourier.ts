// Fourier transforms. There is no complex dtype, so complex numbers are pairs of tensors.

import * as core from '@sinter/core';
import { axisOf, checkOptions, type DType, invalid, kindOf, show, type Value } from '@sinter/core';
import { checkChoice, checkCount, checkDtype, checkFlag, checkFloat } from '../arguments.js';
import { type Recording, record, recordMany } from '../record.js';
import { Tensor } from '../tensor.js';
import { isRecord } from '../tree.js';
import { type PadMode, padWith } from './padding.js';

/** Complex numbers, as two float tensors of one shape and dtype. */
export interface Complex {
  /** The real parts. */
  readonly real: Tensor;
  /** The imaginary parts. */
  readonly imag: Tensor;
}

/** The options of `fft`, `ifft`, `rfft` and `irfft`. */
export interface FftOptions {
  /** The length of the signal. The input is cut, or padded with zeros, to suit it. */
  readonly n?: number;
  /** The last by default. */
  readonly axis?: number;
  /** Which direction is divided by n: `backward` by default, `forward`, or with `ortho` both by √n. */
  readonly norm?: 'backward' | 'forward' | 'ortho';
}

const partsOf = (x: Tensor | Complex): unknown[] => (x instanceof Tensor ? [x] : [x?.real, x?.imag]);

/** In at least float32. A tensor is real numbers. */
function complexOf(op: string, from: Recording, x: Tensor | Complex): core.Complex {
  if (!(x instanceof Tensor) && !isRecord(x)) invalid(op, `it takes a tensor or { real, imag }, not ${kindOf(x)}`);
  const [real, imag = core.full(real.shape, 0, real.dtype)] = partsOf(x).map((part) =>
    checkFloat(op, from.tensor(part as Tensor)),
  );
  if (real.dtype !== imag.dtype || !core.sameShape(real.shape, imag.shape)) {
    invalid(op, `the parts ${real.dtype}${show(real.shape)} and ${imag.dtype}${show(imag.shape)} differ`);
  }
  return core.mapParts({ real, imag }, core.widen);
}

const signalOf = (op: string, x: Tensor): Tensor =>
  x instanceof Tensor ? x : invalid(op, `it takes a real tensor, not ${kindOf(x)}`);

const withLength = (x: core.Complex, length: number): core.Complex =>
  core.mapParts(x, (part) => core.withLength(part, length));

const listed = ({ real, imag }: core.Complex): Value[] => [real, imag];

/** Each works along the last axis. */
const TRANSFORMS = {
  fft: (x, n) => listed(core.fft(withLength(x, n))),
  ifft: (x, n) => listed(core.inverseFft(withLength(x, n))),
  rfft: (x, n) => listed(withLength(core.fft(withLength(x, n)), core.oneSidedLength(n))),
  irfft: (x, n) => [core.inverseRealFft(x, n)],
} satisfies Record<string, (x: core.Complex, n: number) => Value[]>;

function transform(op: keyof typeof TRANSFORMS, x: Tensor | Complex, options: FftOptions): Tensor[] {
  checkOptions(op, options, ['n', 'axis', 'norm']);
  const norm = checkChoice(op, 'the norm', options.norm ?? 'backward', ['backward', 'forward', 'ortho'] as const);
  return recordMany(op, partsOf(x), (from) => {
    const given = complexOf(op, from, x);
    const axis = axisOf(op, options.axis ?? -1, given.real.rank);
    const length = given.real.shape[axis];
    const n = checkCount(op, 'n', options.n ?? (op === 'irfft' ? 2 * (length - 1) : length), 1);
    const divisor = { backward: 1, forward: n, ortho: Math.sqrt(n) }[norm];
    const factor = op.startsWith('i') ? divisor : 1 / divisor;
    const results = TRANSFORMS[op](
      core.mapParts(given, (part) => core.moveAxis(part, axis, -1)),
      n,
    );
    return results.map((part) => core.moveAxis(core.mul(part, factor), -1, axis));
  });
}

const paired = ([real, imag]: readonly Tensor[]): Complex => ({ real, imag });

/** The discrete Fourier transform of real or complex numbers, of any length. 16-bit floats give float32. */
export const fft = (x: Tensor | Complex, options: FftOptions = {}): Complex => paired(transform('fft', x, options));

/** The inverse of `fft`. */
export const ifft = (x: Tensor | Complex, options: FftOptions = {}): Complex => paired(transform('ifft', x, options));

/** The first ⌊n / 2⌋ + 1 frequencies of `fft`, which for a real signal decide the rest. */
export const rfft = (x: Tensor, options: FftOptions = {}): Complex =>
  paired(transform('rfft', signalOf('rfft', x), options));

/** The inverse of `rfft`. `n` is even by default, so a signal of odd length needs it. */
export const irfft = (x: Tensor | Complex, options: FftOptions = {}): Tensor => transform('irfft', x, options)[0];

/** The options of `stft`. */
export interface StftOptions {
  /** The distance between frames, ⌊n / 4⌋ by default. */
  readonly hop?: number;
  /** Up to n numbers, which are centred in the frame. Ones by default. */
  readonly window?: Tensor;
  /** Pads the signal so that frame t is centred on sample t · hop, as it is by default. */
  readonly center?: boolean;
  /** How `center` pads: `reflect` by default, or with a number. */
  readonly padding?: PadMode | number;
  /** Divides the result by √n. */
  readonly normalized?: boolean;
  /** Gives only the frequencies of `rfft`, as it does by default. */
  readonly onesided?: boolean;
}

/**
 * The Fourier transforms of frames of `n` samples: from [..., samples] to [..., frequencies, frames].
 *
 * @example
 * const { real, imag } = audio.stft(400, { hop: 160, window: sn.hannWindow(400) });
 */
export function stft(x: Tensor, n: number, options: StftOptions = {}): Complex {
  const op = 'stft';
  checkOptions(op, options, ['hop', 'window', 'center', 'padding', 'normalized', 'onesided']);
  const half = Math.floor(checkCount(op, 'n', n, 1) / 2);
  const hop = checkCount(op, 'the hop', options.hop ?? Math.floor(n / 4), 1);
  const margin = checkFlag(op, 'center', options.center, true) ? half : 0;
  const count = checkFlag(op, 'onesided', options.onesided, true) ? half + 1 : n;
  const factor = checkFlag(op, 'normalized', options.normalized) ? 1 / Math.sqrt(n) : 1;
  return paired(
    recordMany(op, [x], (from) => {
      const signal = core.widen(checkFloat(op, from.tensor(x)));
      const axis = axisOf(op, -1, signal.rank);
      const pads = signal.shape.map((_, i) => (i === axis ? ([margin, margin] as const) : ([0, 0] as const)));
      const padded = padWith(op, signal, pads, options.padding ?? 'reflect');
      if (padded.shape[axis] < n) invalid(op, `${signal.shape[axis]} samples are too few for a frame of ${n}`);
      const window = checkFloat(op, from.optional(options.window) ?? core.full([n], 1, signal.dtype));
      if (window.rank !== 1 || window.size > n || window.size === 0) {
        invalid(op, `the window must be a list of 1 to ${n} numbers, not ${show(window.shape)}`);
      }
      const before = Math.floor((n - window.size) / 2);
      const weights = core.mul(
        core.padAxis(core.cast(window, signal.dtype), 0, before, n - window.size - before),
        factor,
      );
      const real = core.mul(core.framesOf(padded, n, hop), weights);
      const spectrum = withLength(core.fft({ real, imag: core.full(real.shape, 0, real.dtype) }), count);
      return listed(spectrum).map((part) => core.moveAxis(part, -1, -2));
    }),
  );
}

/** The options of `hannWindow`. */
export interface WindowOptions {
  /** Leaves out the last point of a symmetric window, as `stft` needs, and as it does by default. */
  readonly periodic?: boolean;
  /** A float, `float32` by default. */
  readonly dtype?: DType;
}

/** Hann's window: one period of a raised cosine. */
export function hannWindow(length: number, options: WindowOptions = {}): Tensor {
  const op = 'hannWindow';
  checkOptions(op, options, ['periodic', 'dtype']);
  const period = checkCount(op, 'the length', length, 0) - Number(!checkFlag(op, 'periodic', options.periodic, true));
  const dtype = checkDtype(op, options.dtype ?? 'float32');
  return record(op, [], () =>
    checkFloat(op, length <= 1 ? core.full([length], 1, dtype) : core.cosineWindow([0.5, -0.5], length, period, dtype)),
  );
}
