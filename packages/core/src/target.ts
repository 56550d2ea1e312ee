import type { FusedKind } from './op.js';

/** A device's speeds, roughly, in microseconds. */
export interface Costs {
  readonly launch: number;
  /** Of waiting for another stream. */
  readonly streamWait: number;
  readonly bytesPerMicrosecond: number;
  readonly multiplicationsPerMicrosecond: number;
}

/** All that the passes know of a device: its limits, costs and quirks. */
export interface Target {
  /** The fused primitives that it runs whole. The others are decomposed for it. */
  readonly fused: readonly FusedKind[];
  /** Fused attention takes head dimensions that are multiples of `step`, up to `max`, or `maxForGradient`. */
  readonly headDimensions: { readonly step: number; readonly max: number; readonly maxForGradient: number };
  /** Contractions are fastest when each row of their operands starts at a multiple of this many bytes. */
  readonly rowAlignment: number;
  /** A convolution is as fast on exactly this many channels, which suit an image best. */
  readonly imageChannels: number;
  /** A generated kernel beats the libraries on a convolution with no more filters than this. */
  readonly fewFilters: number;
  /** Whether its Tensor Cores take 8-bit floats. */
  readonly float8: boolean;
  /** A filter's gradient may be miscomputed if one side has more padding than the other. */
  readonly needsEvenFilterPads: boolean;
  /** How many steps it may run side by side. */
  readonly streams: number;
  readonly costs: Costs;
}

/**
 * A GPU with Tensor Cores and cuDNN, less its fused primitives. The reference device has this target too, so that it runs
 * the programs that a GPU would.
 */
export const DEFAULT_TARGET: Target = {
  fused: [],
  // The forward kernel keeps a row of results in registers, and the gradient's holds five tiles in shared memory.
  headDimensions: { step: 8, max: 256, maxForGradient: 128 },
  rowAlignment: 16,
  imageChannels: 4,
  fewFilters: 32,
  float8: true,
  needsEvenFilterPads: true,
  streams: 3,
  costs: { launch: 2.5, streamWait: 2, bytesPerMicrosecond: 3e6, multiplicationsPerMicrosecond: 1.5e8 },
};

export const targetWith = (fused: readonly FusedKind[]): Target => ({ ...DEFAULT_TARGET, fused });
