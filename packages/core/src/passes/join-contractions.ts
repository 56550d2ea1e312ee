// Gives a contraction's step the elementwise work around it. A generated kernel does that on the way in and out. A library
// runs between two kernels, as it would have in three steps, so the tuner loses no choice.

import { bytesPer, isFloat } from '../dtype.js';
import { behindReshapes, traverse } from '../graph.js';
import { isContraction, nameOf, type OpOf } from '../op.js';
import { isPointwise } from '../primitives/attention.js';
import { isByteContraction } from '../primitives/contractions.js';
import { spatialOf } from '../primitives/windows.js';
import { sizeOf } from '../shape.js';
import type { Target } from '../target.js';
import type { Value } from '../value.js';
import { type Group, isClosed } from './fuse.js';

/** A thread of a contraction's kernel writes its epilogue out for each of up to 128 results. */
const MAX_EPILOGUE_COST = 110;

/** The values that a group computes. */
const workOf = ({ stored, reads }: Group): Value[] =>
  traverse(stored, (value) => reads.has(value)).filter((value) => !reads.has(value));

const contractionOf = (group: Group): Value | undefined =>
  group.contraction ?? group.stored.find(({ op }) => isContraction(op));

const isElementwise = (group: Group): boolean => group.stored.length === 1 && !isClosed(group) && !group.reduction;

/** For each value that only one group reads, and that the program does not give, that group. */
function soleReadersIn(groups: readonly Group[], outputs: readonly Value[]): Map<Value, Group | undefined> {
  const readers = new Map<Value, Group | undefined>(outputs.map((output) => [output, undefined]));
  for (const group of groups) {
    for (const value of group.reads.keys()) readers.set(value, readers.has(value) ? undefined : group);
  }
  return readers;
}

/** One group that stores what `later` does, and computes `earlier` on the way. */
function joined(earlier: Group, later: Group, contraction: Value): Group {
  const reads = [...earlier.reads.keys(), ...later.reads.keys()].filter((value) => value !== earlier.stored[0]);
  const { stored } = later;
  return { stored, reads: new Map(reads.map((value) => [value, false])), cost: earlier.cost + later.cost, contraction };
}

/** Joins each group that `takes` with the only one that reads it, again and again. */
function joinPairs(
  groups: readonly Group[],
  outputs: readonly Value[],
  takes: (earlier: Group, later: Group) => Value | undefined,
): Group[] {
  const readers = soleReadersIn(groups, outputs);
  const grown = new Map<Group, Group>();
  return groups.flatMap((original) => {
    const group = grown.get(original) ?? original;
    const reader = group.stored.length === 1 ? readers.get(group.stored[0]) : undefined;
    const later = reader && (grown.get(reader) ?? reader);
    const contraction = later && takes(group, later);
    if (!reader || !later || !contraction) return group;
    grown.set(reader, joined(group, later, contraction));
    return [];
  });
}

function takesEpilogue(earlier: Group, later: Group): boolean {
  const [result] = earlier.stored;
  if (!isElementwise(later) || !later.reads.get(result) || earlier.cost + later.cost > MAX_EPILOGUE_COST) return false;
  return workOf(later).every((value) => isPointwise(value) || value.inputs.length === 0);
}

/**
 * Joins each contraction of bytes with the work that makes its sums narrow again. Until a matmul's sizes are known, a
 * library serves it sooner than a kernel could be compiled.
 */
export function joinByteContractions(groups: readonly Group[], outputs: readonly Value[], isExact: boolean): Group[] {
  if (!groups.some(({ stored }) => isByteContraction(stored[0]))) return [...groups];
  return joinPairs(groups, outputs, (earlier, later) => {
    const contraction = contractionOf(earlier);
    if (!contraction || !isByteContraction(contraction) || (contraction.op.kind === 'matmul' && !isExact))
      return undefined;
    const [from, to] = [earlier, later].map(({ stored }) => bytesPer(stored[0].dtype));
    return to <= Math.max(from, 2) && takesEpilogue(earlier, later) ? contraction : undefined;
  });
}

/** Whether a group's result is best made by the convolution that reads it: a concatenation, or a gate on each channel. */
function isPrologue(group: Group, { op, inputs: [x, filter] }: Value, { fewFilters }: Target): boolean {
  const [result] = group.stored;
  if (op.kind !== 'conv' || op.groups > 1 || behindReshapes(x) !== result || !isElementwise(group)) return false;
  const { strides, dilations } = op as OpOf<'conv'>;
  if (Math.max(...strides, ...dilations) > 1) return false;
  const work = workOf(group).filter((value) => !['reshape', 'cast', 'literal'].includes(value.op.kind));
  const names = work.map((value) => nameOf(value.op));
  if (sizeOf(spatialOf(filter.shape)) === 1) {
    const whole = [...group.reads.keys()].filter(({ numel }) => numel === x.numel);
    return names.join() === 'mul' && whole.length === 1 && bytesPer(whole[0].dtype) === 2;
  }
  const last = work.at(-1);
  const isConcat = last?.op.kind === 'concat' && last.op.axis === last.rank - 1 && last.inputs.length <= 4;
  return isConcat && filter.shape[0] <= fewFilters && names.slice(0, -1).every((name) => name === 'add');
}

/** Joins each contraction of floats by weights with the activation after it, and with some of the work before it. */
export function joinContractions(groups: readonly Group[], outputs: readonly Value[], target: Target): Group[] {
  const suitableIn = (group: Group): Value | undefined => {
    const contraction = contractionOf(group);
    if (!contraction || !isFloat(contraction.inputs[0].dtype) || !contraction.inputs[1].invariant) return undefined;
    const { op, dtype, invariant } = contraction;
    const isDepthwise = op.kind === 'conv' && contraction.inputs[1].shape.at(-1) === 1;
    const hasKernel = bytesPer(dtype) === 2 || (op.kind === 'conv' && (op.math === 'tf32' || isDepthwise));
    return hasKernel && !invariant && (op.kind === 'conv' || (op.kind === 'matmul' && op.transposeB))
      ? contraction
      : undefined;
  };
  if (!groups.some(suitableIn)) return [...groups];
  const withEpilogues = joinPairs(groups, outputs, (earlier, later) => {
    const contraction = suitableIn(earlier);
    const isInPlace = bytesPer(later.stored[0].dtype) === bytesPer(earlier.stored[0].dtype);
    return contraction && isInPlace && takesEpilogue(earlier, later) ? contraction : undefined;
  });
  return joinPairs(withEpilogues, outputs, (earlier, later) => {
    const contraction = suitableIn(later);
    if (!contraction || !isPrologue(earlier, contraction, target)) return undefined;
    const isReadOnce = (user: Value): boolean =>
      user.inputs.every((input, i) => behindReshapes(input) !== earlier.stored[0] || (user === contraction && i === 0));
    return workOf(later).every((value) => value.op.kind === 'reshape' || isReadOnce(value)) ? contraction : undefined;
  });
}
