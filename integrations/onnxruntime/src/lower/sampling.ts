// Operators that read images at positions which are data.

import {
  accumulatorOf,
  add,
  allWithin,
  and,
  axesUpTo,
  broadcastTo,
  cast,
  check,
  clamp,
  conv,
  type Dim,
  type Dims,
  dim,
  div,
  type Extension,
  equalDims,
  expandDims,
  gridSample,
  type Interpolation,
  interpolateAt,
  invalid,
  iota,
  isFloat,
  lessEqual,
  maximum,
  mean,
  mul,
  narrow,
  placesOf,
  positionsAlong,
  reshape,
  sampleImages,
  show,
  showDims,
  sizeOf,
  slidingOf,
  squeeze,
  sub,
  toChannelsFirst,
  toChannelsLast,
  transpose,
  type Value,
  where,
} from '@sinter/core';
import { FILTER_SIZES, finishConvolution } from './convolution.js';
import type { LoweredNode, NodeAttributes, Rules } from './node.js';
import { slidingFor } from './sliding.js';

const INTERPOLATIONS = new Map<string, Interpolation>([
  ['nearest', 'nearest'],
  ['linear', 'linear'],
  ['bilinear', 'linear'],
  ['cubic', 'cubic'],
  ['bicubic', 'cubic'],
]);

const interpolationOf = (node: NodeAttributes): Interpolation | undefined =>
  INTERPOLATIONS.get(node.text('mode', 'linear'));

function extensionOf(node: NodeAttributes): Extension | undefined {
  const mode = node.text('padding_mode', 'zeros');
  if (mode === 'reflection') return node.flag('align_corners') ? 'reflect' : 'symmetric';
  if (mode === 'border') return 'edge';
  return mode === 'zeros' ? mode : undefined;
}

/** 16 bits cannot tell apart the pixels of a large image. */
const widened = (x: Value): Value => cast(x, accumulatorOf(x.dtype));

const column = (x: Value, axis: number, index: number): Value => squeeze(narrow(x, axis, index, 1), [axis]);

function lowerGridSample(node: LoweredNode): Value {
  const [x, grid] = node.inputs;
  const [interpolation, extension] = [interpolationOf(node) as Interpolation, extensionOf(node) as Extension];
  return toChannelsFirst(
    gridSample(toChannelsLast(x), widened(grid), interpolation, extension, node.flag('align_corners')),
  );
}

function affineGrid(node: LoweredNode): Value {
  const [theta] = node.inputs;
  const size = node.sizes(1) ?? [];
  const [batch, , ...spatial] = size;
  const count = spatial.length;
  if (!equalDims(theta.dims, [batch, count, count + 1])) {
    invalid('affineGrid', `a size of ${show(size)} needs a theta of ${show([batch, count, count + 1])}`);
  }
  const shape = [batch, ...spatial, count];
  const matrices = reshape(widened(theta), [batch, ...spatial.map(() => 1), count, count + 1]);
  const terms = spatial.map((length, axis) => {
    const at = cast(positionsAlong(shape, 1 + axis), matrices.dtype);
    const across = node.flag('align_corners') ? div(at, dim.max(1, dim.sub(length, 1))) : div(add(at, 0.5), length);
    return mul(sub(mul(across, 2), 1), column(matrices, -1, count - 1 - axis));
  });
  const grid = terms.reduce((a, b) => add(a, b), column(matrices, -1, count));
  return cast(grid, theta.dtype);
}

function roiAlign(node: LoweredNode): Value {
  const [x, rois, images] = node.inputs;
  const count = images.numel;
  if (x.rank !== 4 || images.rank !== 1 || !equalDims(rois.dims, [count, 4])) {
    invalid('roiAlign', 'it takes [N, C, H, W], and four coordinates and an image number for each region');
  }
  const samples = node.number('sampling_ratio', 0);
  const usual = node.since < 16 ? 'output_half_pixel' : 'half_pixel';
  const isAligned = node.text('coordinate_transformation_mode', usual) === 'half_pixel';
  const corners = sub(mul(widened(rois), node.number('spatial_scale', 1)), isAligned ? 0.5 : 0);

  // The points are [region, row, column, sample down, sample across].
  const along = (first: number, bins: number, length: Dim, shape: Dims) => {
    const start = narrow(corners, 1, first, 1);
    const extent = sub(narrow(corners, 1, first + 2, 1), start);
    const shares = div(add(cast(iota(bins * samples), start.dtype), 0.5), bins * samples);
    const at = reshape(add(start, mul(isAligned ? extent : maximum(extent, 1), shares)), shape);
    return { at: clamp(at, 0, dim.sub(length, 1)), near: and(lessEqual(-1, at), lessEqual(at, length)) };
  };
  const [rows, columns] = [node.number('output_height', 1), node.number('output_width', 1)];
  const down = along(1, rows, x.dims[2], [count, rows, 1, samples, 1]);
  const across = along(0, columns, x.dims[3], [count, 1, columns, 1, samples]);
  const points = { image: reshape(images, [count, 1, 1, 1, 1]), positions: [down.at, across.at] };
  const values = interpolateAt(widened(toChannelsLast(x)), points, 0);
  const y = cast(mean(where(expandDims(and(down.near, across.near), -1), values, 0), [3, 4]), x.dtype);
  const message = `roiAlign: an image number is out of range for ${showDims(x.dims)}`;
  return toChannelsFirst(check(y, allWithin(images, x.dims[0]), message));
}

/** Samples every tap of every window, and then convolves the row of taps that each place has. */
function deformableConv(node: LoweredNode): Value {
  const [x, filter, offsets] = node.inputs;
  const [[batch, , ...spatial], channels] = [x.dims, x.shape[1]];
  const window = filter.shape.slice(2);
  const sliding = slidingOf('deformConv', window, slidingFor(node, window));
  const places = placesOf('deformConv', [batch, ...spatial, channels], window, sliding);
  const [groups, taps, count] = [node.number('offset_group', 1), sizeOf(window), dim.product(places)];
  const mask = node.optional(4);
  const fits = (value: Value, each: number): boolean => equalDims(value.dims, [batch, groups * taps * each, ...places]);
  if (channels % groups !== 0 || !fits(offsets, window.length) || (mask && !fits(mask, 1))) {
    invalid('deformConv', `the offsets and the mask must cover ${groups} groups of ${taps} taps at ${show(places)}`);
  }

  const shifts = reshape(widened(offsets), [dim.mul(batch, groups), taps, window.length, count]);
  const [grid, points] = [[...window, ...places], dim.mul(taps, count)];
  const positions = axesUpTo(window.length).map((axis) => {
    const tap = mul(positionsAlong(grid, axis), sliding.dilations[axis]);
    const start = sub(mul(positionsAlong(grid, window.length + axis), sliding.strides[axis]), sliding.pads[axis][0]);
    const regular = reshape(broadcastTo(cast(add(start, tap), shifts.dtype), grid), [taps, count]);
    return reshape(add(column(shifts, 2, axis), regular), [dim.mul(batch, groups), points]);
  });
  const images = toChannelsLast(reshape(x, [dim.mul(batch, groups), channels / groups, ...spatial]));
  const sampled = sampleImages(images, positions, 'linear', 'zeros');
  const masked = mask ? mul(sampled, reshape(mask, [images.dims[0], points, 1])) : sampled;
  const byPlace = transpose(reshape(masked, [batch, groups, taps, count, channels / groups]), [0, 3, 2, 1, 4]);
  const [filters, depth] = filter.shape;
  const y = conv(
    reshape(byPlace, [batch, count, taps, channels]),
    reshape(toChannelsLast(filter), [filters, 1, taps, depth]),
    {
      groups: node.number('group', 1),
    },
  );
  return finishConvolution(reshape(y, [batch, ...places, filters]), node.optional(3));
}

export const SAMPLING: Rules = {
  GridSample: {
    except: 'interpolating integers',
    refuse(node) {
      if (!interpolationOf(node)) return `its mode is '${node.text('mode', '')}'`;
      if (!extensionOf(node)) return `its padding_mode is '${node.text('padding_mode', '')}'`;
      return interpolationOf(node) !== 'nearest' && !isFloat(node.dtype) && 'it interpolates integers';
    },
    lower: lowerGridSample,
  },
  AffineGrid: { hostInputs: [1], lower: affineGrid },
  RoiAlign: {
    except: 'in mode `max`, or with a `sampling_ratio` of 0',
    refuse(node) {
      if (node.text('mode', 'avg') !== 'avg') return `its mode is '${node.text('mode', '')}'`;
      return node.number('sampling_ratio', 0) <= 0 && "its number of samples depends on the regions' sizes";
    },
    lower: roiAlign,
  },
  DeformConv: { pins: FILTER_SIZES, lower: deformableConv },
};
