import { isHalf } from '../dtype.js';
import { behindReshapes, countUses, type Graph, rewrite } from '../graph.js';
import type { FusedKind, OpOf } from '../op.js';
import type { Precision } from '../policy.js';
import { pointwisePath } from '../primitives/attention.js';
import { areOfFewQueries } from '../primitives/few-queries.js';
import { reshape, transpose } from '../primitives/views.js';
import { sameShape, withRank } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Target } from '../target.js';
import { Value } from '../value.js';
import { type KeyRange, keyRangeOf, rowsAs } from './key-ranges.js';
import { alongRows, either, literalOf, named, op, rule, when } from './patterns.js';
import { halfTypeOf } from './precision.js';
import {
  asScores,
  innerSizeOf,
  isHeadDimension,
  mayBeRounded,
  rightOperandOf,
  sharedPrecisionOf,
} from './score-matmuls.js';

interface Softmax {
  readonly scores: Value;
  readonly sink?: Value;
  readonly zeroRows: OpOf<'attend'>['zeroRows'];
  /** Its values, each with the number of uses that it has within the pattern. */
  readonly parts: readonly (readonly [Value, number])[];
}

/** Whether `sink` and `again` are one value, with an element for each row. */
function isSink(sink: Value | undefined, again: Value | undefined, rows: Value | undefined): boolean {
  if (!sink || !again || !rows || behindReshapes(sink) !== behindReshapes(again)) return false;
  const sizes = sink.rank <= rows.rank ? withRank(sink.dims, rows.rank) : [0];
  return sameShape(sink.dims, again.dims) && sizes.every((size, axis) => size === 1 || size === rows.dims[axis]);
}

const SCORES = named(
  'scores',
  when(({ dtype }) => dtype === 'float32'),
);
const HIGHEST = named('highest', alongRows('max', SCORES));
const TOP = named('top', either(op('maximum', HIGHEST, named('sink')), HIGHEST));
const POWERS = named('powers', op('exp', named('shifted', op('sub', SCORES, TOP))));
const TOTAL = alongRows('sum', POWERS);
const SINK_SHARE = op('exp', op('sub', named('sunk'), TOP));
const QUOTIENT = named('quotient', op('div', POWERS, either(op('add', TOTAL, SINK_SHARE), TOTAL)));
/** A 16-bit model rounds the weights before it looks for NaN. */
const WEIGHTS = named(
  'weights',
  either(
    when(({ dtype }) => isHalf(dtype), op('cast', QUOTIENT)),
    QUOTIENT,
  ),
);
/** The two ways in which models find a row whose every key is masked. */
const IS_MASKED = either(
  named('empty', op('equal', TOP, literalOf(-Infinity))),
  named('nan', op('notEqual', WEIGHTS, WEIGHTS)),
);

const softmaxOf = rule(either(op('where', IS_MASKED, literalOf(0), WEIGHTS), WEIGHTS), (found): Softmax | undefined => {
  const { scores, highest, shifted, powers, quotient, weights, sink, sunk, empty, nan } = found;
  if ((sink || sunk) && !isSink(sink, sunk, highest)) return undefined;
  const parts = new Map([
    [quotient, 1],
    [weights, nan ? 3 : 1],
    [powers, 2],
    [shifted, 1],
    [scores, 2],
  ]);
  return { scores, sink, zeroRows: nan ? 'nan' : empty ? 'empty' : 'none', parts: [...parts] };
});

interface Match {
  readonly softmax: Softmax;
  readonly first: Value;
  readonly precision: OpOf<'attend'>['precision'];
}

/** The attention that ends in `second`, if nothing else needs any value that is as large as its scores. */
function matchAttention(
  second: Value,
  uses: ReadonlyMap<Value, number>,
  wanted: Precision,
  { fused: whole, headDimensions: { step, max } }: Target,
): Match | undefined {
  // The kernel for few queries needs no Tensor Cores, so it serves every precision on every card.
  const isFew = second.op.kind === 'matmul' && areOfFewQueries(second.inputs[0].dims);
  const runs: readonly FusedKind[] = isFew && whole.includes('attendInFloat16') ? ['attend'] : whole;
  const suits = (value: Value): boolean => mayBeRounded(value, isFew ? 'tf32' : wanted);
  if (!suits(second) || (second.op as OpOf<'matmul'>).transposeA) return undefined;
  const after = pointwisePath(second.inputs[0], ({ op }) => op.kind === 'elementwise');
  const softmax = after && softmaxOf(after[after.length - 1]);
  const before = softmax && pointwisePath(softmax.scores, ({ op }) => op.kind === 'matmul');
  const first = before?.at(-1);
  if (!before || !first || !suits(first) || !sameShape(first.dims, second.inputs[0].dims)) return undefined;

  const [batch, , keys] = first.dims;
  const tiled = [innerSizeOf(first), second.dims[2]].every((size) => isHeadDimension(size, step, max));
  // The weights may be rounded on the way, but only as the second matmul would round them.
  const ownTypes = [second.dtype, halfTypeOf(second)];
  const roundsOnly = after.every(({ op, dtype }) => op.kind !== 'cast' || ownTypes.includes(dtype));
  const alone = [...after, ...before.slice(1)].every((value) => uses.get(value) === 1);
  const closed = softmax.parts.every(([value, count]) => uses.get(value) === count);
  const aligned = second.dims[0] === batch && softmax.scores.dims.at(-1) === keys;
  if (!tiled || !roundsOnly || !alone || !closed || !aligned) return undefined;
  const precision = sharedPrecisionOf([first, second], wanted, runs);
  return precision && { softmax, first, precision };
}

const HEADS_INSIDE = [0, 2, 1, 3];

/** The matmuls whose heads a transpose puts side by side, each with the sizes that this gives. */
function layoutsIn(values: Iterable<Value>): Map<Value, Dims> {
  const layouts = new Map<Value, Dims>();
  for (const { op, inputs, dims } of values) {
    if (op.kind !== 'transpose' || !sameShape(op.order, HEADS_INSIDE)) continue;
    const source = behindReshapes(inputs[0]);
    const fits = source.op.kind === 'matmul' && dims[3] === source.dims[2] && dim.isMultiple(source.dims[1], dims[1]);
    if (fits) layouts.set(source, dims);
  }
  return layouts;
}

/**
 * The `attend` that takes the place of the matmul `second`. `copyOf` gives what has taken another value's. With a `layout`
 * it writes its heads side by side, and all its readers share that.
 */
function attendFor(second: Value, match: Match, copyOf: (value: Value) => Value, layout?: Dims): Value {
  const { softmax, first, precision } = match;
  const [batch, rows, width] = second.dims;
  const given = copyOf(softmax.scores);
  const range = keyRangeOf(given);
  const { inside, ...bounds }: KeyRange = pointwisePath(range.inside, ({ op }) => op.kind === 'scores')
    ? range
    : { inside: given };
  const offered = { firstKey: bounds.first, lastKey: bounds.last, sink: softmax.sink && copyOf(softmax.sink) };
  const extras = (['firstKey', 'lastKey', 'sink'] as const).filter((name) => offered[name]);
  const operands = [
    reshape(inside, first.dims),
    rightOperandOf(second),
    ...extras.map((name) => rowsAs(offered[name] as Value, given.dims, first.dims)),
  ];
  const op = {
    kind: 'attend',
    zeroRows: softmax.zeroRows,
    precision,
    extras,
  } as const;
  if (layout) return reshape(transpose(new Value(op, operands, layout, second.dtype), HEADS_INSIDE), second.dims);
  const length = given.dims.at(-2) ?? rows;
  const sharing = length === 1 ? undefined : dim.exactDiv(rows, length);
  const dims = sharing === undefined ? [batch, rows, 1, width] : [dim.mul(batch, sharing), length, 1, width];
  return reshape(new Value(op, operands, dims, second.dtype), second.dims);
}

/**
 * Finds softmax(f(Q · Kᵀ)) · V, for any elementwise f and with or without a sink, and writes it with `scores` and
 * `attend`, if those are among what the target runs whole.
 */
export function recogniseAttention(graph: Graph, precision: Precision, target: Target): Graph {
  if (target.fused.length === 0) return graph;
  const uses = countUses(graph);
  const matches = new Map([...uses.keys()].map((value) => [value, matchAttention(value, uses, precision, target)]));
  const firsts = new Set([...matches.values()].map((match) => match?.first));
  const [copies, layouts] = [new Map<Value, Value>(), layoutsIn(uses.keys())];
  const replace = (value: Value, original: Value): Value => {
    const { op, inputs, dims } = value;
    const match = matches.get(original);
    if (match) return attendFor(value, match, (old) => copies.get(old) ?? old, layouts.get(original));
    const attend = op.kind === 'transpose' && sameShape(op.order, HEADS_INSIDE) && behindReshapes(inputs[0]).inputs[0];
    if (
      attend &&
      attend.op.kind === 'attend' &&
      sameShape(attend.dims, dims) &&
      matches.get(behindReshapes(original.inputs[0]))
    )
      return attend;
    return firsts.has(original) ? asScores(value) : value;
  };
  return rewrite(graph, (value, original) => copies.set(original, replace(value, original)).get(original) as Value);
}
