import * as core from '@sinter/core';
import { checkOptions, invalid, show, type Value } from '@sinter/core';
import { checkCount, checkFlag, checkFloat, checkNumber } from '../arguments.js';
import { type Recording, record } from '../record.js';
import type { Tensor } from '../tensor.js';

/** The options of `rotary`. */
export interface RotaryOptions {
  /** Pair i is rotated by position · base^(−2i / `width`). 10,000 by default. */
  readonly base?: number;
  /** How many of a head's first elements are rotated. All, by default. */
  readonly width?: number;
  /** In place of `base` and `width`, the angle of each pair for each position, as scaled forms such as Llama 3's need. */
  readonly frequencies?: Tensor;
  /** A pair is two neighbours, as in GPT-J. By default it has an element from each half, as in Llama. */
  readonly interleaved?: boolean;
}

const OP = 'rotary';

function frequenciesOf(from: Recording, x: Value, { base, width, frequencies }: RotaryOptions): Value {
  const dtype = core.accumulatorOf(x.dtype);
  const headDim = x.shape[3];
  if (frequencies !== undefined) {
    if (base !== undefined || width !== undefined) invalid(OP, 'frequencies take the place of base and width');
    const given = checkFloat(OP, from.tensor(frequencies));
    if (given.rank === 1 && 2 * given.size <= headDim) return core.cast(given, dtype);
    return invalid(
      OP,
      `a head of ${headDim} takes a list of up to ${headDim >> 1} frequencies, not ${show(given.shape)}`,
    );
  }
  const rotated = checkCount(OP, 'the width', width ?? headDim, 1);
  if (rotated % 2 !== 0 || rotated > headDim)
    invalid(OP, `the width must be even and within the head's ${headDim}, not ${rotated}`);
  const theta = checkNumber(OP, 'the base', base ?? 10_000, 'more than zero');
  return core.exp(core.mul(core.cast(core.iota(rotated / 2), dtype), (-2 * Math.log(theta)) / rotated));
}

/**
 * Rotary position embedding of queries or keys, [batch, heads, length, head dimension]. `positions` is [length], or
 * [batch, length]. The angles are computed in at least float32.
 *
 * @example
 * sn.rotary(query, sn.arange(length), { base: 500_000 });
 */
export function rotary(x: Tensor, positions: Tensor, options: RotaryOptions = {}): Tensor {
  checkOptions(OP, options, ['base', 'width', 'frequencies', 'interleaved']);
  const interleaved = checkFlag(OP, 'interleaved', options.interleaved);
  return record(OP, [x, positions], (from) => {
    const [heads, places] = [checkFloat(OP, from.tensor(x)), from.tensor(positions)];
    if (heads.rank !== 4) invalid(OP, `it takes [batch, heads, length, head dimension], not ${show(heads.shape)}`);
    const [batch, , length] = heads.shape;
    if (![[length], [1, length], [batch, length]].some((shape) => core.sameShape(places.shape, shape)))
      invalid(OP, `the positions must be [${length}] or [${batch}, ${length}], not ${show(places.shape)}`);
    const frequencies = frequenciesOf(from, heads, options);
    const column = core.reshape(places, [places.rank === 2 ? places.shape[0] : 1, 1, length, 1]);
    const angles = core.mul(core.cast(column, frequencies.dtype), frequencies);
    return core.rotate(heads, core.cos(angles), core.sin(angles), interleaved);
  });
}
