import { alignUp } from '../alignment.js';
import { bytesPer, isHalf } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import type { OpOf } from '../op.js';
import { narrow, padAxis } from '../ops/layout.js';
import { isByteContraction } from '../primitives/contractions.js';
import { pad, reshape, transpose } from '../primitives/views.js';
import { spatialOf } from '../primitives/windows.js';
import { sizeOf } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import { DEFAULT_TARGET } from '../target.js';
import { Value } from '../value.js';

/** Moves each block of `strides` pixels into the channels of one. The image is padded or cut to `blocks` of them first. */
function spaceToDepth(x: Value, strides: readonly number[], before: readonly number[], blocks: Dims, fill = 0): Value {
  const ends = spatialOf(x.dims).map((size, axis) =>
    dim.sub(dim.mul(blocks[axis], strides[axis]), dim.add(size, before[axis])),
  );
  let whole = pad(x, [[0, 0], ...ends.map((end, axis) => [before[axis], dim.max(end, 0)] as const), [0, 0]], fill);
  for (const [axis, count] of blocks.entries()) whole = narrow(whole, 1 + axis, 0, dim.mul(count, strides[axis]));
  const split = reshape(whole, [
    x.dims[0],
    ...blocks.flatMap((count, axis) => [count, strides[axis]]),
    x.shape[x.rank - 1],
  ]);
  const [outer, inner] = [1, 2].map((first) => strides.map((_, axis) => first + 2 * axis));
  const channels = sizeOf(strides) * x.shape[x.rank - 1];
  return reshape(transpose(split, [0, ...outer, ...inner, split.rank - 1]), [x.dims[0], ...blocks, channels]);
}

/** A strided convolution as one with no stride over blocks of pixels, whose channels then fill a row with less padding. */
function overBlocks<Kind extends OpOf<'conv' | 'convFilter'>>(op: Kind, x: Value, filter: Value, y: Value, fill = 0) {
  const { strides, pads } = op;
  const window = spatialOf(filter.shape).map((size, axis) => Math.ceil(size / strides[axis]));
  const blocks = spatialOf(y.dims).map((places, axis) => dim.add(places, window[axis] - 1));
  const before = pads.map(([count]) => count);
  const dense = { ...op, strides: strides.map(() => 1), pads: pads.map(() => [0, 0] as const) };
  return { dense, window, image: spaceToDepth(x, strides, before, blocks, fill) };
}

/** The taps that this adds have weights of 0, so it is only for integers, which have no NaN to spread. */
function withoutStrides(y: Value): Value {
  const [op, [x, filter]] = [y.op as OpOf<'conv'>, y.inputs];
  const { dense, window, image } = overBlocks(op, x, filter, y, op.fill);
  const none = window.map(() => 0);
  return new Value(dense, [image, spaceToDepth(filter, op.strides, none, window)], y.dims, y.dtype);
}

/** The gradients of the taps that this adds are dropped. */
function gradientWithoutStrides(gradient: Value): Value {
  const [op, [x, dy], { shape, dtype }] = [gradient.op as OpOf<'convFilter'>, gradient.inputs, gradient];
  const { dense, window, image } = overBlocks(op, x, gradient, dy);
  const [filters, channels, axes] = [shape[0], shape[shape.length - 1], [...window.keys()]];
  const blocked = new Value(dense, [image, dy], [filters, ...window, sizeOf(op.strides) * channels], dtype);
  const split = reshape(blocked, [filters, ...window, ...op.strides, channels]);
  const paired = transpose(split, [0, ...axes.flatMap((axis) => [1 + axis, 1 + axes.length + axis]), split.rank - 1]);
  const whole = reshape(paired, [filters, ...axes.map((axis) => window[axis] * op.strides[axis]), channels]);
  return axes.reduce((cut, axis) => narrow(cut, 1 + axis, 0, shape[1 + axis]), whole);
}

/** Adds channels of zeros to a convolution's input and filter, so that Tensor Cores can run it and its filter gradient. */
export function padChannels(graph: Graph, { rowAlignment, imageChannels } = DEFAULT_TARGET): Graph {
  function withChannels(value: Value): Value {
    const { op, dims, dtype } = value;
    if ((op.kind !== 'conv' && op.kind !== 'convFilter') || op.groups > 1) return value;
    const [x, other, ...terms] = value.inputs;
    const [channels, isBytes] = [x.shape[x.rank - 1], isByteContraction(value)];
    if (op.math !== 'tf32' && !isHalf(dtype) && !isBytes) return value;
    const block = sizeOf(op.strides);
    const fillsRow = block > 1 && block * channels <= rowAlignment && Math.max(...op.dilations) === 1;
    if (dtype === 'int32' && fillsRow) return withChannels(withoutStrides(value));
    const isImage = channels <= imageChannels && !isBytes;
    const wanted = isImage ? imageChannels : alignUp(channels, rowAlignment / bytesPer(x.dtype));
    const padded = (operand: Value): Value => padAxis(operand, -1, 0, wanted - channels);
    if (op.kind === 'conv') return new Value(op, [padded(x), padded(other), ...terms], dims, dtype);
    const gradient = new Value(op, [padded(x), other], dims.with(-1, wanted), dtype);
    const isStem = fillsRow && !x.symbolic && spatialOf(value.shape).every((size, axis) => size > 2 * op.strides[axis]);
    return narrow(isStem ? gradientWithoutStrides(gradient) : gradient, -1, 0, channels);
  }
  return rewrite(graph, withChannels);
}
