import {
  axesUpTo,
  axisOf,
  type Dim,
  type Dims,
  dim,
  fromEnd,
  full,
  invalid,
  isRepeatingPad,
  narrow,
  type Pads,
  pad,
  padOrCut,
  repeatingPad,
  reshape,
  show,
  split,
  take,
  type Value,
  where,
} from '@sinter/core';
import type { LoweredNode, Rules } from './node.js';
import { pairPads } from './sliding.js';

export function distinctAxes(op: string, named: readonly number[], rank: number): number[] {
  const axes = named.map((axis) => axisOf(op, axis, rank));
  if (new Set(axes).size < axes.length) invalid(op, `the axes ${show(named)} repeat`);
  return axes;
}

/** The CPU provider takes the largest int32 and int64 for the end of an axis, whichever way a slice runs. */
const OPEN_ENDS: Dims = [2 ** 31 - 1, 2 ** 63];

/** As Python slices: negative positions count from the end, and those out of range are clamped. */
function sliceAxis(x: Value, axis: number, start: Dim, end: Dim, step: number): Value {
  if (step === 0) invalid('slice', 'a step cannot be 0');
  const size = x.dims[axis];
  const atLeast = (low: number, at: Dim): Dim =>
    dim.less(at, 0) ? dim.add(dim.max(at, dim.sub(low, size)), size) : at;
  // The clamps that are left out would only make an empty result, and without them the length is a simpler size.
  const from = step > 0 ? atLeast(0, start) : dim.min(atLeast(0, start), dim.sub(size, 1));
  // A window that moves within the axis, as over a table of positions, keeps its plain length while it fits.
  const isWindow = dim.isSymbolic(from) && !dim.isSymbolic(dim.sub(end, from)) && dim.atMost(end, size);
  const span =
    step > 0
      ? dim.sub(dim.less(end, 0) ? atLeast(0, end) : isWindow ? end : dim.min(end, size), from)
      : dim.sub(from, OPEN_ENDS.includes(end) ? -1 : atLeast(-1, end));
  return dim.atMost(span, 0) ? narrow(x, axis, 0, 0) : narrow(x, axis, from, dim.ceilDiv(span, Math.abs(step)), step);
}

function sliced(node: LoweredNode): Value {
  const [x] = node.inputs;
  const starts = node.sizes(1, 'starts') ?? [];
  const ends = node.sizes(2, 'ends') ?? [];
  const axes = distinctAxes('slice', node.integers(3, 'axes') ?? axesUpTo(starts.length), x.rank);
  const steps = node.integers(4) ?? starts.map(() => 1);
  if ([ends, axes, steps].some((list) => list.length !== starts.length)) {
    invalid('slice', 'starts, ends, axes and steps must have one length');
  }
  return axes.reduce((y, axis, i) => sliceAxis(y, axis, starts[i], ends[i], steps[i]), x);
}

/** A fill that is a constant of the model stays part of the pad, which a convolution may then absorb. */
function filled(node: LoweredNode, x: Value, pads: Pads<Dim>): Value {
  const fill = node.optional(2);
  if (!fill || fill.isEmpty) return pad(x, pads, node.number('value', 0));
  const { op } = fill.op.kind === 'broadcast' ? fill.inputs[0] : fill;
  if (op.kind === 'literal') return pad(x, pads, op.value);
  return where(pad(full(x.dims, 1, 'bool'), pads), pad(x, pads), reshape(fill, []));
}

function padded(node: LoweredNode): Value {
  const [x] = node.inputs;
  const axes = distinctAxes('pad', node.integers(3) ?? axesUpTo(x.rank), x.rank);
  const named = pairPads(node.sizes(1, 'pads') ?? [], axes.length);
  const pads = x.dims.map((_, axis) => named[axes.indexOf(axis)] ?? [0, 0]);
  const mode = node.text('mode', 'constant');
  return isRepeatingPad(mode) ? repeatingPad(x, pads, mode) : padOrCut(x, pads, (y, added) => filled(node, y, added));
}

function parts(node: LoweredNode): Value[] {
  const [x] = node.inputs;
  const axis = axisOf('split', node.number('axis', 0), x.rank);
  const [size, count] = [x.dims[axis], node.outputCount];
  const named = node.sizes(1, 'split');
  if (named?.length) {
    if (named.length !== count) invalid('split', `${show(named)} must have a length for each of ${count} outputs`);
    return split(x, axis, named);
  }
  if (node.since < 18 && !dim.equal(dim.mod(size, count), 0))
    invalid('split', `${dim.hint(size)} elements do not make ${count} equal parts`);
  const length = dim.ceilDiv(size, count);
  return split(
    x,
    axis,
    new Array<Dim>(count).fill(length).with(-1, node.since < 18 ? length : dim.sub(size, dim.mul(length, count - 1))),
  );
}

function centred(node: LoweredNode): Value {
  const [x] = node.inputs;
  const sizes = node.sizes(1) ?? [];
  const axes = distinctAxes('centerCropPad', node.numbers('axes') ?? axesUpTo(x.rank), x.rank);
  if (sizes.length !== axes.length) invalid('centerCropPad', `${show(sizes)} must be ${axes.length} sizes`);
  const pads: Pads<Dim> = x.dims.map((size, axis) => {
    const change = dim.sub(sizes[axes.indexOf(axis)] ?? size, size);
    const [added, cut] = [change, dim.sub(0, change)].map((total) => dim.floorDiv(dim.max(0, total), 2));
    const before = dim.sub(added, cut);
    return [before, dim.sub(change, before)];
  });
  return padOrCut(x, pads, pad);
}

export const INDEXING: Rules = {
  Gather: {
    lower(node) {
      const [x, indices] = node.inputs;
      const axis = axisOf('gather', node.number('axis', 0), x.rank);
      return take(x, fromEnd(indices, x.dims[axis]), axis);
    },
  },
  Slice: { hostInputs: [1, 2, 3, 4], lower: sliced },
  Split: { since: 2, hostInputs: [1], lower: parts },
  CenterCropPad: { hostInputs: [1], lower: centred },
  Pad: {
    since: 2,
    hostInputs: [1, 3],
    refuse(node) {
      const mode = node.text('mode', 'constant');
      return mode !== 'constant' && !isRepeatingPad(mode) && `its mode is '${mode}'`;
    },
    lower: padded,
  },
};
