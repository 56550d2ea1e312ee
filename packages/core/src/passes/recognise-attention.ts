import { isHalf } from '../dtype.js';
import { behindReshapes, countUses, type Graph, rewrite } from '../graph.js';
import type { OpOf, Reducer } from '../op.js';
import { pointwisePath } from '../primitives/attention.js';
import type { ElementwiseName } from '../primitives/elementwise.js';
import { broadcastTo, reshape, transpose } from '../primitives/views.js';
import { sameShape } from '../shape.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';
import type { Precision } from './precision.js';
import { isLiteral } from './simplify.js';

/** The kernel takes 16 elements of depth at a time, and keeps a row of results in registers. */
const TILE = 16;
const MAX_HEAD_DIMENSION = 128;

const operandsOf = (value: Value | undefined, name: ElementwiseName): readonly (Value | undefined)[] =>
  value?.op.kind === 'elementwise' && value.op.name === name ? value.inputs : [];

function reducesLastAxis(value: Value | undefined, reducer: Reducer, x: Value | undefined): boolean {
  if (value?.op.kind !== 'reduce' || !x) return false;
  return value.op.reducer === reducer && value.inputs[0] === x && sameShape(value.op.axes, [x.rank - 1]);
}

interface Softmax {
  readonly scores: Value;
  readonly zeroRows: OpOf<'attend'>['zeroRows'];
  /** Its values, each with the number of uses that it has within the pattern. */
  readonly parts: readonly (readonly [Value, number])[];
}

function matchSoftmax(weights: Value): Softmax | undefined {
  const [condition, zero, kept = weights] = operandsOf(weights, 'where');
  // A 16-bit model rounds the weights before it looks for NaN.
  const rounded = kept.op.kind === 'cast' && isHalf(kept.dtype);
  const quotient = rounded ? kept.inputs[0] : kept;
  const [powers, total] = operandsOf(quotient, 'div');
  const [shifted] = operandsOf(powers, 'exp');
  const [scores, top] = operandsOf(shifted, 'sub');
  if (!reducesLastAxis(total, 'sum', powers) || !reducesLastAxis(top, 'max', scores)) return undefined;
  if (scores?.dtype !== 'float32' || (zero && !isLiteral(zero, 0))) return undefined;
  const [tested, limit] = operandsOf(condition, 'equal');
  const empty = tested === top && limit !== undefined && isLiteral(limit, -Infinity);
  const nan = operandsOf(condition, 'notEqual').filter((operand) => operand === kept).length === 2;
  if (condition && !empty && !nan) return undefined;
  const parts = [[kept, nan ? 3 : 1], ...(rounded ? [[quotient, 1]] : []), [powers, 2], [shifted, 1], [scores, 2]] as [
    Value,
    number,
  ][];
  return { scores, zeroRows: nan ? 'nan' : empty ? 'empty' : 'none', parts };
}

interface Match {
  readonly softmax: Softmax;
  readonly first: Value;
}

/** The attention that ends in `second`, if nothing else needs any value that is as large as its scores. */
function matchAttention(second: Value, uses: ReadonlyMap<Value, number>, precision: Precision): Match | undefined {
  const suits = ({ op, dtype, invariant }: Value): boolean =>
    op.kind === 'matmul' &&
    op.math !== 'exact' &&
    !invariant &&
    (isHalf(dtype) || (dtype === 'float32' && (precision !== 'fp32' || op.math !== 'auto')));
  if (!suits(second) || (second.op as OpOf<'matmul'>).transposeA) return undefined;
  const after = pointwisePath(second.inputs[0], ({ op }) => op.kind === 'elementwise');
  const softmax = after && matchSoftmax(after[after.length - 1]);
  const before = softmax && pointwisePath(softmax.scores, ({ op }) => op.kind === 'matmul');
  const first = before?.at(-1);
  if (!before || !first || !suits(first) || !sameShape(first.dims, second.inputs[0].dims)) return undefined;

  const [batch, , keys] = first.dims;
  const depths = [first.inputs[0].dims[(first.op as OpOf<'matmul'>).transposeA ? 1 : 2], second.dims[2]];
  const tiled = depths.every((depth) => typeof depth === 'number' && depth % TILE === 0 && depth <= MAX_HEAD_DIMENSION);
  const roundsOnly = after.every(({ op, dtype }) => op.kind !== 'cast' || dtype === second.dtype);
  const alone = [...after, ...before.slice(1)].every((value) => uses.get(value) === 1);
  const closed = softmax.parts.every(([value, count]) => uses.get(value) === count);
  const aligned = second.dims[0] === batch && softmax.scores.dims.at(-1) === keys;
  return tiled && roundsOnly && alone && closed && aligned ? { softmax, first } : undefined;
}

/** An operand of a product as [batch, rows, columns], transposed if `flip` is true. */
function matricesOf(operand: Value, batch: Dim, flip: boolean): Value {
  return transpose(broadcastTo(operand, operand.dims.with(0, batch)), flip ? [0, 2, 1] : [0, 1, 2]);
}

/** Has an `attend` write its heads side by side, if that is what the transpose `value` does to its result. */
function withHeadsInside(value: Value, { order }: OpOf<'transpose'>): Value {
  const attend = behindReshapes(value.inputs[0]);
  const [, rows, heads, width] = attend.dims;
  const fits = attend.op.kind === 'attend' && heads === 1 && value.dims[1] === rows && value.dims[3] === width;
  return fits && sameShape(order, [0, 2, 1, 3]) ? new Value(attend.op, attend.inputs, value.dims, value.dtype) : value;
}

/** Finds softmax(f(Q · Kᵀ)) · V, for any elementwise f, and writes it with `scores` and `attend`. */
export function recogniseAttention(graph: Graph, precision: Precision): Graph {
  const uses = countUses(graph);
  const matches = new Map([...uses.keys()].map((value) => [value, matchAttention(value, uses, precision)]));
  const firsts = new Set([...matches.values()].map((match) => match?.first));
  const copies = new Map<Value, Value>();
  return rewrite(graph, (value, original) => {
    const { op, inputs, dims, dtype } = value;
    const match = matches.get(original);
    copies.set(original, value);
    if (op.kind === 'transpose') return withHeadsInside(value, op);
    if (op.kind !== 'matmul' || !(match || firsts.has(original))) return value;
    const [batch, rows, width] = dims;
    if (!match) {
      const operands = [matricesOf(inputs[0], batch, op.transposeA), matricesOf(inputs[1], batch, !op.transposeB)];
      const scores = new Value({ kind: 'scores' }, operands, dims, dtype);
      copies.set(original, scores);
      return scores;
    }
    const scores = reshape(copies.get(match.softmax.scores) as Value, match.first.dims);
    const operands = [scores, matricesOf(inputs[1], batch, op.transposeB)];
    return reshape(
      new Value({ kind: 'attend', zeroRows: match.softmax.zeroRows }, operands, [batch, rows, 1, width], dtype),
      dims,
    );
  });
}
