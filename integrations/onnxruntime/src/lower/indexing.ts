import {
  axesUpTo,
  axisOf,
  fromEnd,
  full,
  gather,
  invalid,
  narrow,
  type Pads,
  pad,
  padAxis,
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

/** As Python slices: negative positions count from the end, and those out of range are clamped. */
function sliceAxis(x: Value, axis: number, start: number, end: number, step: number): Value {
  if (step === 0) invalid('slice', 'a step cannot be 0');
  const size = x.shape[axis];
  const within = (at: number, low: number, high: number): number =>
    Math.min(Math.max(at < 0 ? at + size : at, low), high);
  const last = step > 0 ? size : size - 1;
  const [from, to] = [within(start, 0, last), within(end, step > 0 ? 0 : -1, last)];
  return narrow(x, axis, from, Math.max(0, Math.ceil((to - from) / step)), step);
}

function sliced(node: LoweredNode): Value {
  const [x] = node.inputs;
  const starts = node.integers(1, 'starts') ?? [];
  const ends = node.integers(2, 'ends') ?? [];
  const axes = distinctAxes('slice', node.integers(3, 'axes') ?? axesUpTo(starts.length), x.rank);
  const steps = node.integers(4) ?? starts.map(() => 1);
  if ([ends, axes, steps].some((list) => list.length !== starts.length)) {
    invalid('slice', 'starts, ends, axes and steps must have one length');
  }
  return axes.reduce((y, axis, i) => sliceAxis(y, axis, starts[i], ends[i], steps[i]), x);
}

const wrapped = (at: number, period: number): number => ((at % period) + period) % period;

/** For each of Pad's modes, the element that a position outside an axis repeats. */
const SOURCES = new Map<string, (at: number, size: number) => number>([
  ['edge', (at, size) => Math.min(Math.max(at, 0), size - 1)],
  ['wrap', wrapped],
  ['reflect', (at, size) => (size === 1 ? 0 : size - 1 - Math.abs(wrapped(at, 2 * size - 2) - (size - 1)))],
]);

/** A fill that is a constant of the model stays part of the pad, which a convolution may then absorb. */
function filled(node: LoweredNode, x: Value, pads: Pads): Value {
  const fill = node.optional(2);
  if (!fill?.size) return pad(x, pads, node.number('value', 0));
  const { op } = fill.op.kind === 'broadcast' ? fill.inputs[0] : fill;
  if (op.kind === 'literal') return pad(x, pads, op.value);
  return where(pad(full(x.shape, 1, 'bool'), pads), pad(x, pads), reshape(fill, []));
}

function padded(node: LoweredNode): Value {
  const [x] = node.inputs;
  const axes = distinctAxes('pad', node.integers(3) ?? axesUpTo(x.rank), x.rank);
  const named = pairPads(node.integers(1, 'pads') ?? [], axes.length);
  const pads = x.shape.map((_, axis) => named[axes.indexOf(axis)] ?? [0, 0]);

  // Negative pads cut, and do so first.
  const cut = pads.reduce((y, [before, after], axis) => {
    const [start, end] = [Math.max(0, -before), y.shape[axis] + Math.min(0, after)];
    if (start > end) invalid('pad', `the pads ${before} and ${after} cut more than axis ${axis} holds`);
    return narrow(y, axis, start, end - start);
  }, x);
  const added = pads.map(([before, after]) => [Math.max(0, before), Math.max(0, after)] as const);

  const sourceOf = SOURCES.get(node.text('mode', 'constant'));
  if (!sourceOf) return filled(node, cut, added);
  return added.reduce((y, [before, after], axis) => {
    if (before + after === 0) return y;
    const size = y.shape[axis];
    if (size === 0) invalid('pad', `axis ${axis} has no elements to repeat`);
    const sources = axesUpTo(before + size + after).map((at) => sourceOf(at - before, size));
    return gather(y, node.host.constant(sources, [sources.length], 'int32'), axis);
  }, cut);
}

function parts(node: LoweredNode): Value[] {
  const [x] = node.inputs;
  const axis = axisOf('split', node.number('axis', 0), x.rank);
  const [size, count] = [x.shape[axis], node.outputCount];
  const named = node.integers(1, 'split');
  if (named?.length) {
    if (named.length !== count) invalid('split', `${show(named)} must have a length for each of ${count} outputs`);
    return split(x, axis, named);
  }
  if (node.since < 18 && size % count !== 0) invalid('split', `${size} elements do not make ${count} equal parts`);
  const length = Math.ceil(size / count);
  return split(x, axis, new Array<number>(count).fill(length).with(-1, size - length * (count - 1)));
}

function centred(node: LoweredNode): Value {
  const [x] = node.inputs;
  const sizes = node.integers(1) ?? [];
  const axes = distinctAxes('centerCropPad', node.numbers('axes') ?? axesUpTo(x.rank), x.rank);
  if (sizes.length !== axes.length) invalid('centerCropPad', `${show(sizes)} must be ${axes.length} sizes`);
  return axes.reduce((y, axis, i) => {
    const change = sizes[i] - x.shape[axis];
    const before = Math.floor(Math.abs(change) / 2);
    return change < 0 ? narrow(y, axis, before, sizes[i]) : padAxis(y, axis, before, change - before);
  }, x);
}

export const INDEXING: Rules = {
  Gather: {
    lower(node) {
      const [x, indices] = node.inputs;
      const axis = axisOf('gather', node.number('axis', 0), x.rank);
      return take(x, fromEnd(indices, x.shape[axis]), axis);
    },
  },
  Slice: {
    except: 'with starts that are computed from tensor data',
    hostInputs: [1, 2, 3, 4],
    offsets: [1],
    lower: sliced,
  },
  Split: { since: 2, hostInputs: [1], lower: parts },
  CenterCropPad: { hostInputs: [1], lower: centred },
  Pad: {
    since: 2,
    hostInputs: [1, 3],
    refuse(node) {
      const mode = node.text('mode', 'constant');
      return mode !== 'constant' && !SOURCES.has(mode) && `its mode is '${mode}'`;
    },
    lower: padded,
  },
};
