import {
  type AxisResize,
  axesUpTo,
  type CoordinateTransform,
  cast,
  type Dim,
  dim,
  extremeScale,
  fixedScale,
  type Interpolation,
  invalid,
  isCount,
  isFloat,
  type NearestRounding,
  narrow,
  type ResizeScale,
  reshape,
  resize,
  scaleBetween,
  scaledLength,
  show,
  type Value,
} from '@sinter/core';
import { distinctAxes } from './indexing.js';
import type { LoweredNode, NodeAttributes, Rule, Rules, UnclaimedNode } from './node.js';

const TRANSFORMS = new Map<string, CoordinateTransform>([
  ['half_pixel', 'halfPixel'],
  ['half_pixel_symmetric', 'halfPixelSymmetric'],
  ['pytorch_half_pixel', 'halfPixelOrFirst'],
  ['tf_half_pixel_for_nn', 'centres'],
  ['asymmetric', 'asymmetric'],
  ['align_corners', 'alignCorners'],
  ['tf_crop_and_resize', 'crop'],
]);

const ROUNDINGS = new Map<string, NearestRounding>([
  ['round_prefer_floor', 'halfDown'],
  ['round_prefer_ceil', 'halfUp'],
  ['floor', 'floor'],
  ['ceil', 'ceil'],
]);

const POLICIES = new Map<string, 'min' | 'max' | undefined>([
  ['stretch', undefined],
  ['not_larger', 'min'],
  ['not_smaller', 'max'],
]);

/** Upsample, and Resize in opset 10, have scales alone, and no choice of transform or rounding. */
const isOld = (node: NodeAttributes): boolean => node.since < 11;
const modeOf = (node: NodeAttributes): string => node.text('mode', 'nearest');
const policyOf = (node: NodeAttributes): string => node.text('keep_aspect_ratio_policy', 'stretch');
const transformOf = (node: NodeAttributes): string =>
  isOld(node) ? 'asymmetric' : node.text('coordinate_transformation_mode', 'half_pixel');
const roundingOf = (node: NodeAttributes): string => node.text('nearest_mode', 'round_prefer_floor');

function refuse(node: UnclaimedNode): string | false {
  if (!['nearest', 'linear', 'cubic'].includes(modeOf(node))) return `its mode is '${modeOf(node)}'`;
  if (!TRANSFORMS.has(transformOf(node))) return `its coordinate_transformation_mode is '${transformOf(node)}'`;
  if (!ROUNDINGS.has(roundingOf(node))) return `its nearest_mode is '${roundingOf(node)}'`;
  if (!POLICIES.has(policyOf(node))) return `its keep_aspect_ratio_policy is '${policyOf(node)}'`;
  return modeOf(node) !== 'nearest' && !isFloat(node.dtype) && 'it interpolates integers';
}

const elementOf = (list: Value, index: number): Value =>
  cast(reshape(narrow(reshape(list, [-1]), 0, index, 1), []), 'float32');

/** The elements of an input of floats. One that is `usual` in this run is taken to stay so. */
function floatsOf(node: LoweredNode, index: number, usual: (position: number) => number): ResizeScale[] | undefined {
  return node.elements(index)?.map((element, i) => {
    if (!dim.isSymbolic(element)) return fixedScale(Number(element));
    if (element.example === usual(i) && dim.equal(element, usual(i))) return fixedScale(usual(i));
    return { host: element, device: elementOf(node.inputs[index], i) };
  });
}

const isPositive = ({ host }: ResizeScale): boolean =>
  !dim.isZero(dim.derive('isPositive', (scale) => Number(scale > 0 && Number.isFinite(scale)), [host]));

/** The new length and the scale of each named axis. */
function targetsOf(node: LoweredNode, axes: readonly number[]): Pick<AxisResize, 'to' | 'scale'>[] {
  const [x] = node.inputs;
  const lengths = axes.map((axis) => x.dims[axis]);
  const scales = floatsOf(node, isOld(node) ? 1 : 2, () => 1) ?? node.numbers('scales')?.map(fixedScale) ?? [];
  const sizes = node.sizes(3) ?? [];
  const shown = show(scales.map(({ host }) => host));
  if (scales.length + sizes.length !== lengths.length || (scales.length > 0 && sizes.length > 0)) {
    invalid('resize', `it needs either ${lengths.length} scales or as many sizes, not ${shown} and ${show(sizes)}`);
  }
  if (!scales.every(isPositive) || !sizes.every(isCount)) {
    invalid('resize', `the scales ${shown} must be positive, and the sizes ${show(sizes)} zero or more`);
  }
  if (scales.length > 0) {
    return scales.map((scale, i) => ({
      to: scale.host === 1 ? lengths[i] : scaledLength(lengths[i], scale, 'floor'),
      scale,
    }));
  }
  // A batch or channels that keep their size in this run do so in every run. Other sizes may meet by chance.
  const stays = (size: Dim, i: number): boolean =>
    x.rank > 2 && axes[i] < 2 && dim.hint(size) === dim.hint(lengths[i]) && dim.equal(size, lengths[i]);
  const ratios = sizes.map((size, i) => (stays(size, i) ? fixedScale(1) : scaleBetween(lengths[i], size)));
  const policy = POLICIES.get(policyOf(node));
  if (!policy) return sizes.map((to, i) => ({ to, scale: ratios[i] }));
  const scale = extremeScale(policy, ratios);
  return lengths.map((length) => ({ to: scaledLength(length, scale, 'round'), scale }));
}

/** For each named axis, the part that tf_crop_and_resize takes, unless that is all of it. */
function regionsOf(node: LoweredNode, count: number): AxisResize['region'][] {
  const roi = transformOf(node) === 'tf_crop_and_resize' ? floatsOf(node, 1, (i) => Number(i >= count)) : [];
  if (!roi?.length) return [];
  if (roi.length !== 2 * count) invalid('resize', `the roi needs ${2 * count} numbers`);
  return axesUpTo(count).map((i) => {
    const [start, end] = [roi[i], roi[count + i]];
    return start.host === 0 && end.host === 1 ? undefined : [start.device, end.device];
  });
}

function resized(node: LoweredNode): Value {
  const [x] = node.inputs;
  const axes = distinctAxes('resize', node.numbers('axes') ?? axesUpTo(x.rank), x.rank);
  const regions = regionsOf(node, axes.length);
  const changed = targetsOf(node, axes)
    .map((target, i) => ({ ...target, axis: axes[i], from: x.dims[axes[i]], region: regions[i] }))
    .filter(({ scale, region }) => scale.host !== 1 || region);
  const empty = changed.find(({ from, to }) => dim.isZero(from) && !dim.isZero(to));
  if (empty) invalid('resize', `axis ${empty.axis} has no elements to resize`);
  return resize(x, changed, {
    interpolation: modeOf(node) as Interpolation,
    transform: TRANSFORMS.get(transformOf(node)) as CoordinateTransform,
    rounding: isOld(node) ? 'byScale' : (ROUNDINGS.get(roundingOf(node)) as NearestRounding),
    cubicCoefficient: node.number('cubic_coeff_a', -0.75),
    antialias: node.flag('antialias'),
    excludeOutside: node.flag('exclude_outside'),
    fill: node.number('extrapolation_value', 0),
  });
}

const RESIZE: Rule = { hostInputs: [1, 2, 3], except: 'interpolating integers', refuse, lower: resized };

export const RESIZING: Rules = { Resize: RESIZE, Upsample: { ...RESIZE, since: 7 } };
