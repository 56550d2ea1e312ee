// Resize works on one axis at a time, from a table of source elements that is made on the host.

import {
  accumulatorOf,
  axesUpTo,
  broadcastTo,
  cubicKernel,
  expandDims,
  filterAxis,
  gather,
  inFullWidth,
  invalid,
  isFloat,
  reshape,
  show,
  toChannelsFirst,
  toChannelsLast,
  type Value,
  where,
} from '@sinter/core';
import { distinctAxes } from './indexing.js';
import type { LoweredNode, NodeAttributes, OfferedNode, Rule, Rules } from './node.js';

interface Axis {
  readonly axis: number;
  readonly from: number;
  readonly to: number;
  readonly scale: number;
  /** The part of the axis that tf_crop_and_resize takes, from 0 to 1. */
  readonly start: number;
  readonly end: number;
}

/** Scales are float32, and their rounding decides a size or a nearest element, so it is kept. */
const { fround } = Math;

const halfPixel = (at: number, { scale }: Axis): number => fround((at + 0.5) / scale) - 0.5;

/** For each coordinate_transformation_mode, where an element of the output lies in the input. */
const TRANSFORMS = new Map<string, (at: number, axis: Axis) => number>([
  ['half_pixel', halfPixel],
  ['half_pixel_symmetric', (at, axis) => fround(halfPixel(at, axis) + (axis.from - fround(axis.to / axis.scale)) / 2)],
  ['pytorch_half_pixel', (at, axis) => (axis.to > 1 ? halfPixel(at, axis) : 0)],
  ['tf_half_pixel_for_nn', (at, axis) => halfPixel(at, axis) + 0.5],
  ['asymmetric', (at, { scale }) => fround(at / scale)],
  ['align_corners', (at, { from, to }) => (to > 1 ? (at * (from - 1)) / (to - 1) : 0)],
  [
    'tf_crop_and_resize',
    (at, { from, to, start, end }) => fround((start + (end - start) * (to > 1 ? at / (to - 1) : 0.5)) * (from - 1)),
  ],
]);

const ROUNDINGS = new Map<string, (position: number) => number>([
  ['round_prefer_floor', (position) => Math.ceil(position - 0.5)],
  ['round_prefer_ceil', (position) => Math.floor(position + 0.5)],
  ['floor', Math.floor],
  ['ceil', Math.ceil],
]);

const POLICIES = new Map([
  ['stretch', undefined],
  ['not_larger', Math.min],
  ['not_smaller', Math.max],
]);

/** Upsample, and Resize in opset 10, have scales alone, and no choice of transform or rounding. */
const isOld = (node: NodeAttributes): boolean => node.since < 11;
const modeOf = (node: NodeAttributes): string => node.text('mode', 'nearest');
const policyOf = (node: NodeAttributes): string => node.text('keep_aspect_ratio_policy', 'stretch');
const transformOf = (node: NodeAttributes): string =>
  isOld(node) ? 'asymmetric' : node.text('coordinate_transformation_mode', 'half_pixel');
const roundingOf = (node: NodeAttributes): string => node.text('nearest_mode', 'round_prefer_floor');
const isCropping = (node: NodeAttributes): boolean => transformOf(node) === 'tf_crop_and_resize';

function refuse(node: OfferedNode): string | false {
  if (!['nearest', 'linear', 'cubic'].includes(modeOf(node))) return `its mode is '${modeOf(node)}'`;
  if (!TRANSFORMS.has(transformOf(node))) return `its coordinate_transformation_mode is '${transformOf(node)}'`;
  if (!ROUNDINGS.has(roundingOf(node))) return `its nearest_mode is '${roundingOf(node)}'`;
  if (!POLICIES.has(policyOf(node))) return `its keep_aspect_ratio_policy is '${policyOf(node)}'`;
  return modeOf(node) !== 'nearest' && !isFloat(node.dtype) && 'it interpolates integers';
}

/** The new length and the scale of each named axis. */
function targetsOf(node: LoweredNode, lengths: readonly number[]): (readonly [number, number])[] {
  const scales = node.scalars(isOld(node) ? 1 : 2)?.map(Number) ?? node.numbers('scales') ?? [];
  const sizes = node.integers(3) ?? [];
  if (scales.length + sizes.length !== lengths.length || (scales.length > 0 && sizes.length > 0)) {
    invalid(
      'resize',
      `it needs either ${lengths.length} scales or as many sizes, not ${show(scales)} and ${show(sizes)}`,
    );
  }
  if (!scales.every((scale) => scale > 0 && Number.isFinite(scale)) || sizes.some((size) => size < 0)) {
    invalid('resize', `the scales ${show(scales)} must be positive, and the sizes ${show(sizes)} zero or more`);
  }
  if (scales.length > 0) return scales.map((scale, i) => [Math.floor(fround(scale * lengths[i])), scale]);
  const ratios = sizes.map((size, i) => (size === lengths[i] ? 1 : fround(size / lengths[i])));
  const shared = POLICIES.get(policyOf(node))?.(...ratios);
  if (shared === undefined) return sizes.map((size, i) => [size, ratios[i]]);
  return lengths.map((length) => [Math.round(fround(shared * length)), shared]);
}

function changedAxes(node: LoweredNode): Axis[] {
  const { shape, rank } = node.inputs[0];
  const axes = distinctAxes('resize', node.numbers('axes') ?? axesUpTo(rank), rank);
  const lengths = axes.map((axis) => shape[axis]);
  const roi = isCropping(node) ? (node.scalars(1) ?? []).map(Number) : [];
  if (roi.length > 0 && roi.length !== 2 * axes.length) invalid('resize', `the roi needs ${2 * axes.length} numbers`);
  return targetsOf(node, lengths)
    .map(([to, scale], i) => {
      if (lengths[i] === 0 && to !== 0) invalid('resize', `axis ${axes[i]} has no elements to resize`);
      return { axis: axes[i], from: lengths[i], to, scale, start: roi[i] ?? 0, end: roi[axes.length + i] ?? 1 };
    })
    .filter(({ scale, start, end }) => scale !== 1 || start !== 0 || end !== 1);
}

/** A tap's weight by its distance, and the distance beyond which that is 0. */
function kernelOf(node: LoweredNode): { reach: number; weigh(distance: number): number } {
  if (modeOf(node) === 'linear') return { reach: 1, weigh: (distance) => Math.max(0, 1 - distance) };
  const pieces = cubicKernel(node.number('cubic_coeff_a', -0.75));
  const weigh = (distance: number): number =>
    pieces[Math.floor(distance)]?.reduce((total, coefficient) => total * distance + coefficient) ?? 0;
  return { reach: 2, weigh };
}

function indicesIn(node: LoweredNode, { from }: Axis, positions: readonly number[], shape: readonly number[]): Value {
  const inside = positions.map((at) => Math.min(Math.max(at, 0), from - 1));
  return node.host.constant(inside, shape, 'int32');
}

function nearest(node: LoweredNode, x: Value, along: number, axis: Axis, positions: readonly number[]): Value {
  const old = axis.scale < 1 ? 'ceil' : 'floor';
  const rounding = ROUNDINGS.get(isOld(node) ? old : roundingOf(node)) as (position: number) => number;
  const sources = positions.map(rounding);
  const repeats = axis.to / axis.from;
  const isRepetition = Number.isInteger(repeats) && sources.every((at, i) => at === Math.floor(i / repeats));
  if (!isRepetition) return gather(x, indicesIn(node, axis, sources, [axis.to]), along);
  // As a view, the usual doubling of an image fuses into whatever reads it.
  const copies = broadcastTo(expandDims(x, along + 1), x.shape.toSpliced(along + 1, 0, repeats));
  return reshape(copies, x.shape.with(along, axis.to));
}

function filtered(node: LoweredNode, x: Value, along: number, axis: Axis, positions: readonly number[]): Value {
  const { reach, weigh } = kernelOf(node);
  // Antialiasing widens the kernel by as much as the axis shrinks.
  const narrowing = node.flag('antialias') ? Math.min(axis.scale, 1) : 1;
  const count = 2 * Math.ceil(reach / narrowing);
  const excludes = node.flag('exclude_outside');
  const taps = positions.map((position) => axesUpTo(count).map((tap) => Math.floor(position) + tap + 1 - count / 2));
  const weights = taps.flatMap((row, i) => {
    const isDropped = (at: number): boolean => excludes && (at < 0 || at >= axis.from);
    const raw = row.map((at) => (isDropped(at) ? 0 : weigh(Math.abs(at - positions[i]) * narrowing)));
    const total = raw.reduce((a, b) => a + b);
    return raw.map((weight) => weight / total);
  });
  const shape = [axis.to, count];
  const table = node.host.constant(weights, shape, accumulatorOf(x.dtype));
  return filterAxis(x, along, indicesIn(node, axis, taps.flat(), shape), table);
}

function resized(node: LoweredNode): Value {
  const [x] = node.inputs;
  // Shrinking first keeps what lies between the passes small.
  const axes = changedAxes(node).sort((a, b) => a.scale - b.scale);
  const transform = TRANSFORMS.get(transformOf(node)) as (at: number, axis: Axis) => number;
  const positions = axes.map((axis) => axesUpTo(axis.to).map((at) => transform(at, axis)));
  // An image is resized channels-last, as the convolutions on each side of it hold it.
  const isImage = x.rank > 2 && axes.every(({ axis }) => axis >= 2);
  const passes = (input: Value, pass: typeof nearest): Value => {
    const y = axes.reduce(
      (partial, axis, i) => pass(node, partial, axis.axis - Number(isImage), axis, positions[i]),
      isImage ? toChannelsLast(input) : input,
    );
    return isImage ? toChannelsFirst(y) : y;
  };
  const y = modeOf(node) === 'nearest' ? passes(x, nearest) : inFullWidth(x, (wide) => passes(wide, filtered));
  if (!isCropping(node)) return y;
  return axes.reduce((partial, { axis, from, to }, i) => {
    const flags = positions[i].map((position) => Number(position >= 0 && position <= from - 1));
    const inside = reshape(node.host.constant(flags, [to], 'bool'), [to, ...x.shape.slice(axis + 1).fill(1)]);
    return where(inside, partial, node.number('extrapolation_value', 0));
  }, y);
}

const resize: Rule = { hostInputs: [1, 2, 3], except: 'interpolating integers', refuse, lower: resized };

export const RESIZING: Rules = { Resize: resize, Upsample: { ...resize, since: 7 } };
