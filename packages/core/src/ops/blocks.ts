import { invalid } from '../errors.js';
import type { Pads } from '../op.js';
import { checkPads, concat, pad, reshape, slice, transpose } from '../primitives/views.js';
import { axesUpTo, inversePermutation, type Shape, show, sizeOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { narrow } from './layout.js';

/** Pads with the mirror image of each edge. `reflect` leaves the edge's own element out, and `symmetric` repeats it. */
export function mirrorPad(x: Value, amounts: Pads, mode: 'reflect' | 'symmetric'): Value {
  const skipped = mode === 'reflect' ? 1 : 0;
  return checkPads('mirrorPad', amounts, x.rank).reduce((y, [before, after], axis) => {
    const length = x.shape[axis];
    if (before + after === 0) return y;
    if (Math.max(before, after) > length - skipped) {
      invalid('mirrorPad', `axis ${axis} of ${show(x.shape)} is too short to ${mode} ${Math.max(before, after)}`);
    }
    const head = narrow(y, axis, before - 1 + skipped, before, -1);
    return concat([head, y, narrow(y, axis, length - 1 - skipped, after, -1)], axis);
  }, x);
}

/** From [N, outer₀, block₀, outer₁, block₁, …, rest] to [block₀, block₁, …, N, outer₀, outer₁, …, rest]. */
function blocksFirst(count: number): number[] {
  const axes = axesUpTo(count);
  return [...axes.map((axis) => 2 + 2 * axis), 0, ...axes.map((axis) => 1 + 2 * axis), 1 + 2 * count];
}

/** Pads the axes after the first, cuts them into blocks, and makes each place within a block a batch of its own. */
export function spaceToBatch(x: Value, block: Shape, pads: Pads): Value {
  const rest = x.shape.slice(1 + block.length);
  const padded = pad(x, [[0, 0], ...pads, ...rest.map(() => [0, 0] as const)]);
  const outer = block.map((size, axis) => padded.shape[1 + axis] / size);
  if (!outer.every(Number.isInteger)) {
    invalid('spaceToBatch', `the padded input ${show(padded.shape)} does not split into blocks of ${show(block)}`);
  }
  const cut = reshape(padded, [x.shape[0], ...outer.flatMap((size, axis) => [size, block[axis]]), sizeOf(rest)]);
  return reshape(transpose(cut, blocksFirst(block.length)), [x.shape[0] * sizeOf(block), ...outer, ...rest]);
}

/** Undoes `spaceToBatch`. */
export function batchToSpace(x: Value, block: Shape, crops: Pads): Value {
  const [outer, rest] = [x.shape.slice(1, 1 + block.length), x.shape.slice(1 + block.length)];
  const batch = x.shape[0] / sizeOf(block);
  if (!Number.isInteger(batch))
    invalid('batchToSpace', `the batch of ${show(x.shape)} is not blocks of ${show(block)}`);
  const cut = reshape(x, [...block, batch, ...outer, sizeOf(rest)]);
  const whole = outer.map((size, axis) => size * block[axis]);
  const joined = reshape(transpose(cut, inversePermutation(blocksFirst(block.length))), [batch, ...whole, ...rest]);
  const sizes = whole.map((size, axis) => size - crops[axis][0] - crops[axis][1]);
  return slice(joined, [0, ...crops.map(([before]) => before), ...rest.map(() => 0)], [batch, ...sizes, ...rest]);
}

/** Spreads the channels of [N, H, W, block · block · C] over blocks of pixels: [N, H · block, W · block, C]. */
export function depthToSpace(x: Value, block: number): Value {
  const [batch, height, width, depth = 0] = x.dims;
  const channels = dim.floorDiv(depth, block ** 2);
  if (x.rank !== 4 || !dim.equal(dim.mul(channels, block ** 2), depth)) {
    invalid('depthToSpace', `the channels of ${show(x.dims)} do not fill blocks of ${block} by ${block}`);
  }
  const cut = reshape(x, [batch, height, width, block, block, channels]);
  return reshape(transpose(cut, [0, 1, 3, 2, 4, 5]), [batch, dim.mul(height, block), dim.mul(width, block), channels]);
}
