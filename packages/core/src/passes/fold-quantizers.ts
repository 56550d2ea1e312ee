// Between two 8-bit tensors lie a scale, a bias, perhaps a residual and a clamp, and then a division and a zero point. This
// folds all the constants into one factor for each tensor and one offset, so that requantising costs a multiply-add.

import { bytesPer, isFloat, isInteger, rangeOf } from '../dtype.js';
import { countUses, type Graph, rewrite } from '../graph.js';
import { nameOf } from '../op.js';
import { isByteContraction } from '../primitives/contractions.js';
import { add, cast, div, elementwise, maximum, minimum, mul, round } from '../primitives/elementwise.js';
import { reduce } from '../primitives/reductions.js';
import { numberIn } from '../primitives/sources.js';
import { reshape } from '../primitives/views.js';
import { reachOf } from '../primitives/windows.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { either, named, op, rule, when } from './patterns.js';
import { quantizedOperandOf } from './quantized-operands.js';

/** A number, or a float32 value that depends only on weights: one number, or one for each place along the last axis. */
type Constant = number | Value;

/** The sum of each tensor times its factor, plus an offset, held between two bounds. */
interface Affine {
  readonly terms: readonly { readonly tensor: Value; readonly factor: Constant }[];
  readonly offset: Constant;
  readonly bounds?: readonly [number, number];
}

const MAX_DEPTH = 24;

const times = (a: Constant, b: Constant): Constant =>
  a === 0 || b === 1 ? a : a === 1 ? b : typeof a === 'number' && typeof b === 'number' ? a * b : mul(a, b);

const plus = (a: Constant, b: Constant): Constant =>
  b === 0 ? a : a === 0 ? b : typeof a === 'number' && typeof b === 'number' ? a + b : add(a, b);

function constantIn(operand: Value, user: Value): Constant | undefined {
  const number = numberIn(operand);
  if (number !== undefined) return Number.isFinite(number) ? number : undefined;
  const isRow = operand.numel === user.dims.at(-1) && operand.dims.at(-1) === operand.numel;
  if (!operand.invariant || !(operand.numel === 1 || isRow)) return undefined;
  return reshape(cast(operand, 'float32'), operand.numel === 1 ? [] : [operand.numel]);
}

function scaled({ terms, offset, bounds }: Affine, by: Constant): Affine | undefined {
  const unbounded = {
    terms: terms.map((term) => ({ ...term, factor: times(term.factor, by) })),
    offset: times(offset, by),
  };
  if (!bounds) return unbounded;
  return typeof by === 'number' && by > 0 ? { ...unbounded, bounds: [bounds[0] * by, bounds[1] * by] } : undefined;
}

function shifted({ terms, offset, bounds }: Affine, by: Constant): Affine | undefined {
  if (!bounds) return { terms, offset: plus(offset, by) };
  return typeof by === 'number'
    ? { terms, offset: plus(offset, by), bounds: [bounds[0] + by, bounds[1] + by] }
    : undefined;
}

function withConstant(name: string, affine: Affine, constant: Constant, isFirst: boolean): Affine | undefined {
  if (name === 'add') return shifted(affine, constant);
  if (name === 'mul') return scaled(affine, constant);
  if (name === 'sub' && isFirst) return shifted(affine, times(constant, -1));
  if (name === 'div' && isFirst && constant !== 0)
    return scaled(affine, typeof constant === 'number' ? 1 / constant : div(1, constant));
  if (typeof constant !== 'number' || (name !== 'maximum' && name !== 'minimum')) return undefined;
  const [low, high] = affine.bounds ?? [-Infinity, Infinity];
  const limit = name === 'maximum' ? Math.max : Math.min;
  return { ...affine, bounds: [limit(low, constant), limit(high, constant)] };
}

const isBytes = ({ dtype }: Value): boolean => isInteger(dtype) && bytesPer(dtype) === 1;

/** `value` as a function of bytes and of their contractions, if it is one. `isShared` marks a value that others read. */
function affineOf(value: Value, isShared: (value: Value) => boolean, depth = MAX_DEPTH): Affine | undefined {
  const { inputs, dtype, dims } = value;
  const name = nameOf(value.op);
  if (isBytes(value) || isByteContraction(value)) return { terms: [{ tensor: value, factor: 1 }], offset: 0 };
  if (name === 'fromE4m3' || name === 'fromE5m2') return { terms: [{ tensor: value, factor: 1 }], offset: 0 };
  if (depth === 0 || value.invariant) return undefined;
  const behind = (input: Value): Affine | undefined => {
    const affine = input.numel === value.numel ? affineOf(input, isShared, depth - 1) : undefined;
    // A contraction's wide sums would reach memory for a second reader.
    return isShared(input) && affine?.terms.some(({ tensor }) => isByteContraction(tensor)) ? undefined : affine;
  };
  if (name === 'cast')
    return isFloat(dtype) || (dtype === 'int32' && isBytes(inputs[0])) ? behind(inputs[0]) : undefined;
  if (name === 'reshape') {
    const affine = behind(inputs[0]);
    const constants = affine ? [affine.offset, ...affine.terms.map(({ factor }) => factor)] : [];
    const hasRows = constants.some((constant) => typeof constant !== 'number' && constant.numel !== 1);
    return !hasRows || dims.at(-1) === inputs[0].dims.at(-1) ? affine : undefined;
  }
  if (value.op.kind !== 'elementwise' || inputs.length !== 2 || !(isFloat(dtype) || ['add', 'sub'].includes(name)))
    return undefined;
  for (const side of [0, 1]) {
    const constant = constantIn(inputs[1 - side], value);
    const affine = constant === undefined ? undefined : behind(inputs[side]);
    if (affine && constant !== undefined) return withConstant(name, affine, constant, side === 0);
  }
  const a = name === 'add' ? behind(inputs[0]) : undefined;
  const b = a && behind(inputs[1]);
  if (!a || !b || a.bounds || b.bounds) return undefined;
  return { terms: [...a.terms, ...b.terms], offset: plus(a.offset, b.offset) };
}

/** The float32 elements of an affine function, with the sizes of `like`. Bounds outside `range` are left out. */
function elementsOf({ terms, offset, bounds }: Affine, like: Value, range: readonly number[]): Value {
  let total: Constant = offset;
  for (const { tensor, factor } of terms)
    total = plus(times(cast(reshape(tensor, like.dims), 'float32'), factor), total);
  const [low, high] = bounds ?? range;
  const floored = low > range[0] ? maximum(total, low) : (total as Value);
  return high < range[1] ? minimum(floored, high) : floored;
}

const ROUNDED = op('round', named('steps'));
const TO_BYTES = when(isBytes, op('cast', either(op('add', ROUNDED, named('zero')), ROUNDED)));

/** The greatest of dequantised elements is the greatest of their bytes, dequantised. */
const withPoolingOfBytes = rule(op('max', named('windows', op('unfold', named('x')))), ({ windows, x }, value) => {
  const operand = quantizedOperandOf(x);
  const scale = operand && !operand.float8 ? numberIn(operand.scale) : undefined;
  if (!operand || scale === undefined || !(scale > 0 && scale < Infinity)) return undefined;
  if (windows.op.kind !== 'unfold' || windows.op.fill !== -Infinity || value.op.kind !== 'reduce') return undefined;
  const { pads, dilations } = windows.op;
  const window = pads.map((_, axis) => 1 + pads.length + axis);
  // A window that lay wholly in the padding would give the lowest byte in place of −∞.
  const meetsImage = pads.every(
    (pair, i) => dilations[i] === 1 && Math.max(...pair) < reachOf(dim.pin(windows.dims[window[i]]), 1),
  );
  const { axes } = value.op;
  if (!meetsImage || !window.every((axis) => axes.includes(axis))) return undefined;
  const { data, zero } = operand;
  const bytes = new Value({ ...windows.op, fill: rangeOf(data.dtype)[0] }, [data], windows.dims, data.dtype);
  return cast(mul(add(cast(reduce('max', bytes, axes), 'float32'), -zero), scale), value.dtype);
});

/** Folding rounds less often than the graph does, so a result that lies between two steps may go to the other. */
export function foldQuantizers(graph: Graph): Graph {
  const uses = countUses(graph);
  const shared = new Set<Value>();
  const affineIn = (steps: Value): Affine | undefined => affineOf(steps, (value) => shared.has(value));

  const toBytes = rule(TO_BYTES, ({ steps, zero }, value) => {
    const [given, offset] = [affineIn(steps), zero ? numberIn(zero) : 0];
    const affine = given && offset !== undefined && Number.isInteger(offset) ? shifted(given, offset) : undefined;
    if (!affine || steps.numel !== value.numel) return undefined;
    const [{ tensor, factor }, another] = affine.terms;
    const isOne = typeof factor === 'number' && Math.fround(factor) === 1;
    const isZero = typeof affine.offset === 'number' && Math.abs(affine.offset) < 2 ** -10;
    if (isOne && isZero && !another && !affine.bounds && tensor.dtype === value.dtype)
      return reshape(tensor, value.dims);
    return reshape(cast(round(elementsOf(affine, steps, rangeOf(value.dtype).map(Number))), value.dtype), value.dims);
  });
  const toFloat8 = (value: Value): Value | undefined => {
    const { op: own, inputs } = value;
    if (own.kind !== 'elementwise' || (own.name !== 'toE4m3' && own.name !== 'toE5m2')) return undefined;
    const affine = affineIn(inputs[0]);
    return affine && elementwise(own.name, [elementsOf(affine, value, [-Infinity, Infinity])]);
  };
  return rewrite(graph, (value, original) => {
    const folded = value.invariant ? value : (toBytes(value) ?? toFloat8(value) ?? withPoolingOfBytes(value) ?? value);
    if ((uses.get(original) as number) > 1) shared.add(folded);
    return folded;
  });
}
