// How the windows of convolution and pooling move.

import * as core from '@sinter/core';
import { invalid, type Pads, quoted, type Shape, show, type Value } from '@sinter/core';

/** One number for every spatial axis, or one for each. */
export type Size = number | readonly number[];

/**
 * Elements added around an image: one amount for every axis, or one for each, which may be a `[before, after]` pair.
 * `same` gives ⌈size / stride⌉ places, with an odd element at the end, and `valid` is none.
 */
export type Padding = number | readonly (number | readonly [number, number])[] | 'same' | 'valid';

export interface Moves {
  readonly stride?: Size;
  readonly padding?: Padding;
  readonly dilation?: Size;
}

export function forEachAxis<Item>(
  op: string,
  name: string,
  given: number | readonly Item[],
  axes: number,
): readonly (Item | number)[] {
  if (typeof given === 'number') return new Array<number>(axes).fill(given);
  if (Array.isArray(given) && given.length === axes && given.flat().every((item) => typeof item === 'number'))
    return [...given];
  return invalid(op, `the ${name} must be one number, or one for each of ${axes} axes, not ${quoted(given)}`);
}

/** The moves of a window over an image whose spatial axes are `spatial`. */
export function slidingOver(op: string, spatial: Shape, window: Shape, moves: Moves): core.Sliding {
  const { stride = 1, dilation = 1, padding = 0 } = moves;
  const strides = forEachAxis(op, 'stride', stride, window.length);
  const dilations = forEachAxis(op, 'dilation', dilation, window.length);
  let pads: Pads | undefined;
  if (padding === 'same') pads = core.samePads(spatial, window, core.slidingOf(op, window, { strides, dilations }));
  else if (padding !== 'valid') {
    const amounts = forEachAxis(op, 'padding', padding, window.length);
    pads = amounts.map((amount) => (Array.isArray(amount) ? amount : [amount, amount])) as Pads;
  }
  return core.slidingOf(op, window, { strides, dilations, pads });
}

/** How far the window can move along each axis of the padded image. */
export const roomOf = (spatial: Shape, window: Shape, { pads, dilations }: core.Sliding): number[] =>
  spatial.map((size, axis) => pads[axis][0] + size + pads[axis][1] - core.reachOf(window[axis], dilations[axis]));

export function checkFits(op: string, spatial: Shape, window: Shape, sliding: core.Sliding): core.Sliding {
  const room = roomOf(spatial, window, sliding);
  if (room.every((spare) => spare >= 0)) return sliding;
  const reach = window.map((size, axis) => core.reachOf(size, sliding.dilations[axis]));
  const padded = room.map((spare, axis) => spare + reach[axis]);
  return invalid(op, `the window spans ${show(reach)}, which is more than the padded image's ${show(padded)}`);
}

export function checkRank(op: string, name: string, x: Value, spatialAxes: number): Value {
  const rank = spatialAxes + 2;
  return x.rank === rank ? x : invalid(op, `the ${name} must have ${rank} axes, not the shape ${show(x.shape)}`);
}
