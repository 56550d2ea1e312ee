import { bytesPer } from '../dtype.js';
import { behindReshapes, inOrder } from '../graph.js';
import { isProduct, type Op } from '../op.js';
import { scoresPathOf } from '../primitives/attention.js';
import { ELEMENTWISE } from '../primitives/elementwise.js';
import * as dim from '../symbolic/dim.js';
import type { Value } from '../value.js';
import { costOf, MAX_KERNEL_COST } from './kernel-cost.js';
import { MIN_UNCACHED, Recomputation } from './recomputation.js';

/** Values that one step computes. Only `stored` ones reach memory. They have one size, until `joinRows`. */
export interface Group {
  readonly stored: Value[];
  /** The stored values and parameters that it reads: true if element i of its results needs only their element i. */
  readonly reads: Map<Value, boolean>;
  /** A group may hold reductions of one shape, each with elementwise work before and after it. */
  reduction?: Value;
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
  isProduct(op) ||
  op.kind === 'scan' ||
  op.kind === 'argsort' ||
  op.kind === 'scatter' ||
  op.kind === 'kernel' ||
  op.kind === 'stateScan' ||
  op.kind === 'lstm';

/** The step that ends in one of these has no other output. */
export const isSealed = (op: Op): boolean => standsAlone(op) || op.kind === 'attend';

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
  const mostReaders = dim.hint(value.numel) < MIN_UNCACHED ? MAX_RECOMPUTES : 2 * MAX_RECOMPUTES;
  if (cheap.has(value) && (accesses.length <= mostReaders || isNearlyFree(value))) return true;
  if (accesses.length > 1) {
    const plain = accesses.length <= MAX_RECOMPUTES && accesses.every(({ repeats }) => !repeats);
    return plain && recomputation.pays(value, accesses.length);
  }
  const [{ group, path, repeats }] = accesses;
  if (op.kind === 'reduce') return path === 0 && group.reduction === undefined;
  return !repeats || (value.numel === 1 && op.kind !== 'fold');
}

/**
 * Decides which values reach memory, and gives a group for each, in an order that can run. Working back from the
 * outputs, a value joins the groups of its users unless that would repeat real work. A reshape is never stored: it
 * shares the memory of its input. Without `joins`, every op but a view is a group.
 */
export function fuse(outputs: readonly Value[], joins = true): Group[] {
  const required = new Set(outputs.map(behindReshapes));
  // Every group has a path 0, and any other path belongs to one group, so either tells an access from the others.
  const accessesOf = new Map<Value, Map<Group | number, Access>>();
  const groups: Group[] = [];
  const order = inOrder(outputs);
  const cheap = cheapValues(order);
  for (const { op, inputs } of order)
    if (standsAlone(op)) for (const input of inputs) required.add(behindReshapes(input));
  if (!joins) for (const value of order) if (COMPUTING.includes(value.op.kind)) required.add(value);
  const isStored = (value: Value): boolean =>
    value.op.kind === 'parameter' || isSealed(value.op) || required.has(value);
  const recomputation = new Recomputation(order, isStored);
  // Attention's scores never reach memory, and its other operands are read once for each tile.
  const scores = new Set(order.flatMap((value) => (value.op.kind === 'attend' ? scoresPathOf(value) : [])));
  const isTiled = ({ op }: Value, input: Value): boolean =>
    op.kind === 'scores' || (op.kind === 'attend' && !scores.has(input));
  let paths = 0;

  const passOn = (value: Value, access: Access): void => {
    const { kind } = value.op;
    const pointwise = kind === 'elementwise' || kind === 'cast' || kind === 'reshape';
    access.group.cost += costOf(value);
    if (kind === 'reduce') access.group.reduction = value;
    for (const input of value.inputs) {
      const path = pointwise && input.numel === value.numel ? access.path : ++paths;
      const repeats = access.repeats || isTiled(value, input) || readsRepeatedly(value, input);
      if (input.op.kind === 'literal') continue;
      const known = accessesOf.get(input) ?? new Map<Group | number, Access>();
      accessesOf.set(input, known.set(path === 0 ? access.group : path, { group: access.group, path, repeats }));
    }
  };

  for (const value of order.reverse()) {
    const accesses = [...(accessesOf.get(value)?.values() ?? [])];
    accessesOf.delete(value);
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
    if (isParameter) continue;

    const group: Group = { stored: [value], reads: new Map(), cost: 0 };
    groups.push(group);
    if (standsAlone(value.op)) {
      for (const input of value.inputs) group.reads.set(behindReshapes(input), false);
    } else {
      passOn(value, { group, path: 0, repeats: false });
    }
  }
  return groups.reverse();
}
