import * as core from '@sinter/core';
import { checkOptions, invalid, type Pads, type Shape, show, type Value } from '@sinter/core';
import { checkCount, checkFlag, checkFloat } from '../arguments.js';
import { recordOn } from '../record.js';
import type { Tensor } from '../tensor.js';
import { conversionsOf, type Layout } from './layout.js';
import { checkFits, checkRank, forEachAxis, type Padding, roomOf, type Size, slidingOver } from './sliding.js';

/** How a pooling window moves. */
export interface PoolOptions {
  /** The window's own size by default. */
  readonly stride?: Size;
  /** None by default. */
  readonly padding?: Padding;
  /** Keeps a last window that runs over the end, if it starts before the image ends. */
  readonly ceilMode?: boolean;
  /** `channels-first` by default. */
  readonly layout?: Layout;
}

/** The options of max pooling. */
export interface MaxPoolOptions extends PoolOptions {
  /** The distance between a window's taps, 1 by default. */
  readonly dilation?: Size;
}

/** The options of average pooling. */
export interface AvgPoolOptions extends PoolOptions {
  /** Whether padding counts towards the divisor. True by default, as in PyTorch. */
  readonly countIncludePad?: boolean;
}

function padsForCeilMode(spatial: Shape, window: Shape, sliding: core.Sliding): Pads {
  return roomOf(spatial, window, sliding).map((room, axis) => {
    const [[before, after], stride] = [sliding.pads[axis], sliding.strides[axis]];
    const lastStart = Math.ceil(room / stride) * stride;
    return [before, lastStart >= 0 && lastStart < before + spatial[axis] ? after + lastStart - room : after];
  });
}

/** `asked` is the padding without what `ceilMode` has added. */
type Pooling = (x: Value, window: Shape, sliding: core.Sliding, asked: Pads) => Value;

function pool(op: string, axes: number, x: Tensor, size: Size, options: MaxPoolOptions, pooling: Pooling): Tensor {
  const { enter, leave } = conversionsOf(op, options.layout);
  return recordOn(op, x, (value) => {
    const input = enter(checkRank(op, 'input', value, axes));
    const [spatial, window] = [core.spatialOf(input.shape), forEachAxis(op, 'window', size, axes)];
    const asked = slidingOver(op, spatial, window, { ...options, stride: options.stride ?? size });
    const pads = checkFlag(op, 'ceilMode', options.ceilMode) ? padsForCeilMode(spatial, window, asked) : asked.pads;
    return leave(pooling(input, window, checkFits(op, spatial, window, { ...asked, pads }), asked.pads));
  });
}

function maxPool(op: string, axes: number, x: Tensor, window: Size, options: MaxPoolOptions): Tensor {
  checkOptions(op, options, ['stride', 'padding', 'dilation', 'ceilMode', 'layout']);
  return pool(op, axes, x, window, options, core.differentiable.maxPool);
}

function avgPool(op: string, axes: number, x: Tensor, size: Size, options: AvgPoolOptions): Tensor {
  checkOptions(op, options, ['stride', 'padding', 'ceilMode', 'countIncludePad', 'layout']);
  const counts = checkFlag(op, 'countIncludePad', options.countIncludePad, true);
  return pool(op, axes, x, size, options, (input, window, sliding, asked) =>
    core.averagePool(checkFloat(op, input), window, { ...sliding, countedPads: counts ? asked : undefined }),
  );
}

/** As `maxPool2d`, over [N, C, L]. */
export const maxPool1d = (x: Tensor, window: Size, options: MaxPoolOptions = {}): Tensor =>
  maxPool('maxPool1d', 1, x, window, options);

/** The largest element of each window of [N, C, H, W]. Padding never wins, and NaN does. */
export const maxPool2d = (x: Tensor, window: Size, options: MaxPoolOptions = {}): Tensor =>
  maxPool('maxPool2d', 2, x, window, options);

/** As `maxPool2d`, over [N, C, D, H, W]. */
export const maxPool3d = (x: Tensor, window: Size, options: MaxPoolOptions = {}): Tensor =>
  maxPool('maxPool3d', 3, x, window, options);

/** As `avgPool2d`, over [N, C, L]. */
export const avgPool1d = (x: Tensor, window: Size, options: AvgPoolOptions = {}): Tensor =>
  avgPool('avgPool1d', 1, x, window, options);

/** The mean of each window of [N, C, H, W]. */
export const avgPool2d = (x: Tensor, window: Size, options: AvgPoolOptions = {}): Tensor =>
  avgPool('avgPool2d', 2, x, window, options);

/** As `avgPool2d`, over [N, C, D, H, W]. */
export const avgPool3d = (x: Tensor, window: Size, options: AvgPoolOptions = {}): Tensor =>
  avgPool('avgPool3d', 3, x, window, options);

/** The means of `count` runs that cover an axis. They overlap where the count does not divide its length. */
function meansOfRuns(x: Value, axis: number, count: number): Value {
  const length = x.shape[axis];
  if (length % count === 0)
    return core.mean(core.reshape(x, x.shape.toSpliced(axis, 1, count, length / count)), [axis + 1]);
  const runs = core.axesUpTo(core.withinLimit('adaptiveAvgPool', count, 'steps')).map((i) => {
    const [start, end] = [Math.floor((i * length) / count), Math.ceil(((i + 1) * length) / count)];
    return core.mean(core.narrow(x, axis, start, end - start), [axis], true);
  });
  return core.concat(runs, axis);
}

/** The images of an op that takes any number of spatial axes, channels-last. */
function imagesOf(op: string, x: Value, options: Pick<PoolOptions, 'layout'>): Value {
  checkOptions(op, options, ['layout']);
  if (x.rank < 3) invalid(op, `the input needs a batch, channels and a spatial axis, not the shape ${show(x.shape)}`);
  return conversionsOf(op, options.layout).enter(checkFloat(op, x));
}

/** Average pooling to spatial axes of the given size, however many and long they are, with PyTorch's windows. */
export function adaptiveAvgPool(x: Tensor, size: Size, options: Pick<PoolOptions, 'layout'> = {}): Tensor {
  const op = 'adaptiveAvgPool';
  return recordOn(op, x, (value) => {
    const input = imagesOf(op, value, options);
    const counts = forEachAxis(op, 'size', size, input.rank - 2).map((count) => checkCount(op, 'the size', count, 1));
    const pooled = counts.every((count) => count === 1)
      ? core.mean(input, core.spatialOf(core.axesUpTo(input.rank)), true)
      : core.inFullWidth(input, (wide) => counts.reduce((y, count, axis) => meansOfRuns(y, axis + 1, count), wide));
    return conversionsOf(op, options.layout).leave(pooled);
  });
}

/** The mean over all spatial axes, as [N, C]. */
export const globalAvgPool = (x: Tensor, options: Pick<PoolOptions, 'layout'> = {}): Tensor =>
  recordOn('globalAvgPool', x, (value) =>
    core.mean(imagesOf('globalAvgPool', value, options), core.spatialOf(core.axesUpTo(value.rank))),
  );
