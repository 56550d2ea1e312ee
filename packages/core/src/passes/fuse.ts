import { bytesPer } from '../dtype.js';
import { behindReshapes, inOrder } from '../graph.js';
import { isContraction, type Op } from '../op.js';
import { scoresPathOf } from '../primitives/attention.js';
import { termsOf } from '../primitives/attention-gradient.js';
import { ELEMENTWISE } from '../primitives/elementwise.js';
import { hasFewQueries } from '../primitives/few-queries.js';
import { chunkOf, matrixOf } from '../primitives/matvec.js';
import { sameShape } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { costOf, MAX_KERNEL_COST } from './kernel-cost.js';
import { narrowResultsIn } from './narrow-results.js';
import { MIN_UNCACHED, Recomputation } from './recomputation.js';

/** Values that one step computes. Only `stored` ones reach memory. They have one size, but for a reduction's or an `attend`'s. */
export interface Group {
  readonly stored: Value[];
  /** The stored values and parameters that it reads: true if element i of its results needs only their element i. */
  readonly reads: Map<Value, boolean>;
  /** A group may hold reductions of one shape, each with elementwise work before and after it. */
  reduction?: Value;
  /** Or matvecs of one shape and with the same vectors, and the elementwise work after them. */
  matvec?: Value;
  /** Or a contraction, with the work that has been joined to it. */
  contraction?: Value;
  /** Set if it is to share a step with no other group. */
  isApart?: boolean;
  cost: number;
}

/** One way in which a group reaches a value. Path 0 reads element i for element i of the group's results. */
interface Access {
  readonly group: Group;
  readonly path: number;
  /** Elements are read more than once, so work done on this path is repeated. */
  readonly repeats: boolean;
}

const MAX_RECOMPUTES = 4;

const VIEWS: readonly Op['kind'][] = ['reshape', 'broadcast', 'transpose', 'slice', 'pad', 'concat', 'unfold'];
const POSITIONAL: readonly Op['kind'][] = ['elementwise', 'cast', 'reshape', 'broadcast'];
const COMPUTING: readonly Op['kind'][] = ['elementwise', 'cast', 'reduce', 'fold', 'gather', 'random'];

/** These read their inputs from memory and fuse with nothing. */
export const standsAlone = (op: Op): boolean =>
  isContraction(op) ||
  op.kind === 'scan' ||
  op.kind === 'argsort' ||
  op.kind === 'scatter' ||
  op.kind === 'kernel' ||
  op.kind === 'stateScan' ||
  op.kind === 'lstm';

const readsScores = ({ kind }: Op): boolean => kind === 'attend' || kind === 'reduceScores';

/** The step that ends in one of these has no other output, but that `attend` may have its `logSumExp`. */
export const isSealed = (op: Op): boolean =>
  standsAlone(op) || readsScores(op) || op.kind === 'attentionGradient' || op.kind === 'logSumExp';

export const isClosed = ({ stored, matvec, contraction, isApart }: Group): boolean =>
  isSealed(stored[0].op) || (matvec ?? contraction) !== undefined || isApart === true;

/** Attention for a few queries reads each operand about once, and a launch costs it more than light work does. */
const POINTWISE: readonly Op['kind'][] = ['elementwise', 'cast', 'reshape'];

/** The views, casts and cheap ops, but for those that finish a reduction, and so have a step to share already. */
function lightValues(order: readonly Value[]): Set<Value> {
  const [light, reduced] = [new Set<Value>(), new Set<Value>()];
  for (const value of order) {
    const { op, inputs } = value;
    const finishes = POINTWISE.includes(op.kind) && inputs.some((input) => reduced.has(input));
    const isCheap = op.kind === 'cast' || (op.kind === 'elementwise' && ELEMENTWISE[op.name].cheap);
    if (finishes || op.kind === 'reduce') reduced.add(value);
    else if (isCheap || VIEWS.includes(op.kind)) light.add(value);
  }
  return light;
}

const isViewOfInput = ({ op, inputs }: Value): boolean =>
  op.kind === 'parameter' ||
  ((op.kind === 'cast' || VIEWS.includes(op.kind)) && inputs.length === 1 && isViewOfInput(inputs[0]));

function takesMatvec({ group, path }: Access, value: Value): boolean {
  const [vectors, matrix] = value.inputs;
  const [otherVectors, otherMatrix] = group.matvec?.inputs ?? [];
  if (path !== 0 || group.reduction) return false;
  if (!otherVectors) return true;
  const isAlike = sameShape(matrix.dims, otherMatrix.dims) && behindReshapes(vectors) === behindReshapes(otherVectors);
  return isAlike && chunkOf(matrixOf(group.matvec as Value).format) === chunkOf(matrixOf(value).format);
}

const widens = ({ op, inputs, dtype }: Value): boolean =>
  op.kind === 'cast' && bytesPer(dtype) > bytesPer(inputs[0].dtype);

/**
 * The values that are cheap ops on a single tensor, so that computing one again moves no more bytes than loading it.
 */
function cheapValues(order: readonly Value[]): Set<Value> {
  const origins = new Map<Value, Value>();
  for (const value of order) {
    const { op, inputs } = value;
    const returns = op.kind === 'cast' && origins.get(inputs[0])?.dtype === value.dtype;
    if (!widens(value) && !returns && (op.kind !== 'elementwise' || !ELEMENTWISE[op.name].cheap)) continue;
    const large = inputs.filter((input) => input.numel === value.numel && input.op.kind !== 'literal');
    const [origin = value, another] = new Set(large.map((input) => origins.get(input) ?? input));
    if (!another) origins.set(value, origin);
  }
  return new Set(origins.keys());
}

/** Whether a few ops give a value from positions alone, as they do a causal mask. */
const followsFromPositions = ({ op, inputs }: Value, depth = 4): boolean =>
  op.kind === 'iota' ||
  op.kind === 'literal' ||
  op.kind === 'size' ||
  (depth > 0 && POSITIONAL.includes(op.kind) && inputs.every((input) => followsFromPositions(input, depth - 1)));

/** Whether a cheap value is best computed by each of its readers, however many there are. */
function isNearlyFree(value: Value): boolean {
  const { inputs, numel } = value;
  // Every weight's update reads an optimiser's scalars, and a batch norm reads its widened input many times.
  if (numel === 1) return inputs.every((input) => input.inputs.length === 0);
  return widens(value) || followsFromPositions(value);
}

/** Whether `value` reads each element of `input` more than once. */
function readsRepeatedly({ op, numel }: Value, input: Value): boolean {
  if (input.numel === numel || ['pad', 'concat', 'slice', 'reshape', 'reduce'].includes(op.kind)) return false;
  // Sizes that are equal only in the example, as when a batch is 1, differ in other runs.
  return dim.hint(input.numel) <= dim.hint(numel);
}

/** What a value's step reads for it. A matvec sees through the views of its matrix by itself. */
function operandsOf(value: Value): readonly Value[] {
  if (value.op.kind !== 'matvec') return value.inputs;
  const { sources, indices } = matrixOf(value);
  return [value.inputs[0], ...sources, ...indices];
}

function canInline(
  value: Value,
  accesses: readonly Access[],
  cheap: ReadonlySet<Value>,
  recomputation: Recomputation,
): boolean {
  const { op } = value;
  if (isSealed(op)) return false;
  if (op.kind === 'literal' || op.kind === 'size' || op.kind === 'iota') return true;
  if (accesses.some(({ group }) => group.cost > MAX_KERNEL_COST)) return false;
  if (VIEWS.includes(op.kind) || op.kind === 'dequantize') return true;
  if (op.kind === 'matvec') return accesses.length === 1 && takesMatvec(accesses[0], value);
  const maxReaders = dim.hint(value.numel) < MIN_UNCACHED ? MAX_RECOMPUTES : 2 * MAX_RECOMPUTES;
  if (cheap.has(value) && (accesses.length <= maxReaders || isNearlyFree(value))) return true;
  if (accesses.length > 1) {
    const plain = accesses.length <= MAX_RECOMPUTES && accesses.every(({ repeats }) => !repeats);
    return plain && recomputation.pays(value, accesses.length);
  }
  const [{ group, path, repeats }] = accesses;
  if (op.kind === 'reduce') return path === 0 && !group.reduction && !group.matvec;
  return !repeats || (value.numel === 1 && op.kind !== 'fold');
}

/**
 * Decides which values reach memory, and gives a group for each, in an order that can run. Working back from the
 * outputs, a value joins the groups of its users unless that would repeat real work. A reshape is never stored: it
 * shares the memory of its input. Without `joins`, every op but a view is a group.
 *
 * A token's attention and its `tails`, the rows that it adds to a cache, are so small that a launch costs more than any
 * light work. They compute that for themselves, whoever else needs it.
 */
export function fuse(outputs: readonly Value[], joins = true, tails: ReadonlySet<Value> = new Set()): Group[] {
  const required = new Set(outputs.map(behindReshapes));
  // Every group has a path 0, and any other path belongs to one group, so either tells an access from the others.
  const accessesOf = new Map<Value, Map<Group | number, Access>>();
  const groups: Group[] = [];
  const order = inOrder(outputs);
  const cheap = cheapValues(order);
  for (const { op, inputs } of order) {
    const whole = standsAlone(op) ? inputs : op.kind === 'matvec' ? inputs.slice(0, 1) : [];
    for (const input of whole) required.add(behindReshapes(input));
  }
  for (const value of narrowResultsIn(order, outputs)) required.add(behindReshapes(value));
  if (!joins) for (const value of order) if (COMPUTING.includes(value.op.kind)) required.add(value);
  const isStored = (value: Value): boolean =>
    value.op.kind === 'parameter' || isSealed(value.op) || required.has(value);
  const recomputation = new Recomputation(order, isStored);
  // Attention's scores never reach memory, and its other operands are read once for each tile.
  const scores = new Set(
    order
      .filter(({ op }) => readsScores(op))
      .flatMap((value) => (value.op.kind === 'attend' ? scoresPathOf : termsOf)(value)),
  );
  const isTiled = ({ op }: Value, input: Value): boolean =>
    op.kind === 'scores' || op.kind === 'attentionGradient' || (readsScores(op) && !scores.has(input));
  const small = new Set([...tails, ...order.filter(hasFewQueries)]);
  const light = joins && small.size > 0 ? lightValues(order) : undefined;
  const recomputes = ({ stored, cost }: Group, value: Value): boolean =>
    light?.has(value) === true && small.has(stored[0]) && (cost <= MAX_KERNEL_COST || isViewOfInput(value));
  const statistics = new Map<Value, Value[]>();
  let paths = 0;

  const passOn = (value: Value, access: Access): void => {
    const { kind } = value.op;
    const pointwise = kind === 'elementwise' || kind === 'cast' || kind === 'reshape';
    access.group.cost += costOf(value);
    if (kind === 'reduce') access.group.reduction = value;
    if (kind === 'matvec') access.group.matvec = value;
    // Steps that unpack weights must not meet, or all their results would be in memory at once.
    if (kind === 'dequantize' && dim.hint(access.group.stored[0].numel) >= MIN_UNCACHED) access.group.isApart = true;
    for (const input of operandsOf(value)) {
      const path = pointwise && input.numel === value.numel ? access.path : ++paths;
      const repeats = access.repeats || kind === 'matvec' || isTiled(value, input) || readsRepeatedly(value, input);
      if (input.op.kind === 'literal') continue;
      const known = accessesOf.get(input) ?? new Map<Group | number, Access>();
      accessesOf.set(input, known.set(path === 0 ? access.group : path, { group: access.group, path, repeats }));
    }
  };

  for (const value of order.reverse()) {
    const accesses: Access[] = [];
    for (const access of accessesOf.get(value)?.values() ?? []) {
      if (recomputes(access.group, value)) passOn(value, access);
      else accesses.push(access);
    }
    accessesOf.delete(value);
    if (accesses.length === 0 && !required.has(value)) continue;
    const isParameter = value.op.kind === 'parameter';
    if (
      !isParameter &&
      !required.has(value) &&
      (value.op.kind === 'reshape' || scores.has(value) || canInline(value, accesses, cheap, recomputation))
    ) {
      for (const access of accesses) passOn(value, access);
      continue;
    }
    for (const { group, path } of accesses) group.reads.set(value, path === 0 && group.reads.get(value) !== false);
    if (value.op.kind === 'logSumExp') statistics.set(value.inputs[0], [value]);
    if (isParameter || value.op.kind === 'logSumExp') continue;

    const group: Group = { stored: [value, ...(statistics.get(value) ?? [])], reads: new Map(), cost: 0 };
    groups.push(group);
    if (standsAlone(value.op)) {
      for (const input of value.inputs) group.reads.set(behindReshapes(input), false);
    } else {
      passOn(value, { group, path: 0, repeats: false });
    }
  }
  return groups.reverse();
}
