// Finds the masks of attention that hide all keys before or after a bound: causality, windows and lengths.

import { bytesPer, isFloat, isSigned } from '../dtype.js';
import { behindReshapes } from '../graph.js';
import { nameOf } from '../op.js';
import { add, cast, maximum, minimum, neg, sub } from '../primitives/elementwise.js';
import { full, literal } from '../primitives/sources.js';
import { broadcastTo, reshape } from '../primitives/views.js';
import type { Dims } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

/** Masks are a few ops on positions, so the search goes no deeper. */
const MAX_DEPTH = 24;
const MAX_INT32 = 2 ** 31 - 1;

/** Along its last axis, a value equals `inside` from `first` to `last`. These are int32, and broadcast to its rows. */
export interface KeyRange {
  readonly inside: Value;
  readonly first?: Value;
  readonly last?: Value;
}

/** The number that all elements of `value` hold, if they plainly hold one. */
function constantOf({ op, inputs, dtype }: Value): number | undefined {
  if (op.kind === 'literal') return Number(op.value);
  if (op.kind === 'reshape' || op.kind === 'broadcast') return constantOf(inputs[0]);
  const given = op.kind === 'cast' ? constantOf(inputs[0]) : undefined;
  return given === 0 || given === 1 || (given === -Infinity && isFloat(dtype)) ? given : undefined;
}

/** Keeps a chain of pointwise ops pointwise. */
const spread = (x: Value, { dims, numel }: Value): Value => (x.numel === numel ? reshape : broadcastTo)(x, dims);

/** A value for each row of `from`, as one for each row of `to`, which has the same elements and the same last axis. */
export const rowsAs = (rows: Value, from: Dims, to: Dims): Value =>
  reshape(broadcastTo(rows, from.with(-1, 1)), to.with(-1, 1));

/** What belongs to the rows of a view's input, for the rows of the view. */
function throughView(rows: Value | undefined, { op, inputs, dims }: Value): Value | undefined {
  if (!rows || op.kind !== 'reshape') return rows;
  return rows.numel === 1 ? reshape(rows, []) : rowsAs(rows, inputs[0].dims, dims);
}

/** Whole numbers whose element j of a row is `slope` · j + `base`. The base broadcasts to the rows, and may be 0. */
interface Line {
  readonly slope: number;
  readonly base?: Value;
}

const combined = (combine: typeof add, a?: Value, b?: Value): Value | undefined => (a && b ? combine(a, b) : (a ?? b));

function lineOf(value: Value, depth: number): Line | undefined {
  const { op, inputs, dims, dtype } = value;
  if (!isSigned(dtype) || isFloat(dtype) || bytesPer(dtype) < 4 || depth === 0) return undefined;
  if ((dims.at(-1) ?? 1) === 1) return { slope: 0, base: value };
  const name = nameOf(op);
  if (name === 'iota') return { slope: 1 };
  if (!['add', 'sub', 'cast', 'reshape', 'broadcast'].includes(name)) return undefined;
  if (name === 'reshape' && inputs[0].dims.at(-1) !== dims.at(-1)) return undefined;
  const [a, b] = inputs.map((input) => lineOf(input, depth - 1));
  if (!a) return undefined;
  if (name === 'cast') return { slope: a.slope, base: a.base && cast(a.base, dtype) };
  if (inputs.length === 1) return { slope: a.slope, base: throughView(a.base, value) };
  if (!b) return undefined;
  if (name === 'add') return { slope: a.slope + b.slope, base: combined(add, a.base, b.base) };
  return { slope: a.slope - b.slope, base: b.base && !a.base ? neg(b.base) : combined(sub, a.base, b.base) };
}

/** a − b + `shift`, as an int32 that lies on the same side of every key. */
function boundOf(a: Value | undefined, b: Value | undefined, shift: number): Value {
  if (a?.dtype === 'int32' && !b && shift === 0) return a;
  const [left, right] = [a, b].map((x) => x && cast(x, 'int64'));
  const difference = right ? sub(left ?? 0, right) : (left ?? literal(0, 'int64'));
  const clamped = cast(minimum(maximum(difference, -1), MAX_INT32 - 1), 'int32');
  return shift === 0 ? clamped : add(clamped, shift);
}

/** Where `low` < `high`, or `low` ≤ `high` unless `strict`. */
function boundsOf(low: Value, high: Value, strict: boolean, depth: number): Omit<KeyRange, 'inside'> | undefined {
  const [a, b] = [lineOf(low, depth), lineOf(high, depth)];
  if (!a || !b) return undefined;
  if (a.slope - b.slope === 1) return { last: boundOf(b.base, a.base, strict ? -1 : 0) };
  return a.slope - b.slope === -1 ? { first: boundOf(a.base, b.base, strict ? 1 : 0) } : undefined;
}

/** For each operand, the number that makes `value` hold `outside` whatever the other operands are, if there is one. */
function causesOf({ op, inputs, dims, dtype }: Value, outside: number): (number | undefined)[] {
  const constants = inputs.map(constantOf);
  const isMask = outside === -Infinity;
  const isPositive = (factor = 0): boolean => factor > 0 && factor < Infinity;
  switch (nameOf(op)) {
    case 'reshape':
    case 'broadcast':
      return inputs[0].dims.at(-1) === dims.at(-1) ? [outside] : [];
    case 'cast':
      return !isMask || isFloat(inputs[0].dtype) ? [outside] : [];
    case 'not':
      return dtype === 'bool' ? [1 - outside] : [];
    case 'and':
      return outside === 0 ? [0, 0] : [];
    case 'or':
      return dtype === 'bool' && outside === 1 ? [1, 1] : [];
    case 'equal':
      return outside === 1 && constants[1] === 0 ? [0] : [];
    case 'where':
      if (constants[2] === outside) return [0, outside];
      return constants[1] === outside ? [1, undefined, outside] : [];
    case 'add':
      return isMask ? [outside, outside] : [];
    case 'sub':
      return isMask ? [outside] : [];
    case 'mul':
      return isMask ? constants.toReversed().map((other) => (isPositive(other) ? outside : undefined)) : [];
    case 'div':
      return isMask && isPositive(constants[1]) ? [outside] : [];
    default:
      return [];
  }
}

/** `value` on other operands, less the work that those of them that are now constant make idle. */
function folded(value: Value, inputs: readonly Value[]): Value {
  const { op, dims, dtype } = value;
  const [name, [a, b]] = [nameOf(op), inputs.map(constantOf)];
  if (name === 'where' && a !== undefined) return spread(inputs[a ? 1 : 2], value);
  if (name === 'not' && a !== undefined) return full(dims, 1 - a, dtype);
  if (name === 'equal' && a !== undefined && b !== undefined) return full(dims, Number(a === b), dtype);
  const neutral = name === 'add' || name === 'or' ? 0 : name === 'and' && dtype === 'bool' ? 1 : Number.NaN;
  if (a === neutral || b === neutral) return spread(inputs[a === neutral ? 1 : 0], value);
  return new Value(op, inputs, dims, dtype);
}

/**
 * The keys outside which the `scores` are −∞ by comparisons of positions, and the scores without those comparisons. A
 * mask of a low finite number is not among them, because a row that it hides wholly takes the mean of all the values.
 */
export function keyRangeOf(scores: Value): KeyRange {
  const known = new Map<string, KeyRange>();

  function search(value: Value, outside: number, depth: number): KeyRange {
    const { op, inputs, dims } = value;
    const name = nameOf(op);
    if (depth === 0 || (dims.at(-1) ?? 1) === 1 || behindReshapes(value).op.kind === 'scores') return { inside: value };
    if (name === 'less' || name === 'lessEqual') {
      const [low, high] = outside === 0 ? inputs : inputs.toReversed();
      const bounds = boundsOf(low, high, (name === 'less') === (outside === 0), depth);
      return bounds ? { ...bounds, inside: full(dims, 1 - outside, 'bool') } : { inside: value };
    }
    const causes = causesOf(value, outside);
    const ranges = inputs.map((input, i) => rangeOf(input, causes[i], depth - 1));
    const first = ranges.reduce<Value | undefined>((all, range) => combined(maximum, all, range.first), undefined);
    const last = ranges.reduce<Value | undefined>((all, range) => combined(minimum, all, range.last), undefined);
    if (!first && !last) return { inside: value };
    const operands = ranges.map(({ inside }) => inside);
    return { inside: folded(value, operands), first: throughView(first, value), last: throughView(last, value) };
  }

  function rangeOf(value: Value, outside: number | undefined, depth: number): KeyRange {
    if (outside === undefined) return { inside: value };
    const key = `${value.serial} ${outside}`;
    const range = known.get(key) ?? search(value, outside, depth);
    known.set(key, range);
    return range;
  }

  return rangeOf(scores, -Infinity, MAX_DEPTH);
}
