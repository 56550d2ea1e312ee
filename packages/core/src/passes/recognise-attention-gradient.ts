import { countUses, type Graph, rewrite } from '../graph.js';
import { nameOf, type OpOf } from '../op.js';
import type { Precision } from '../policy.js';
import { isPointwise } from '../primitives/attention.js';
import { reshape } from '../primitives/views.js';
import { sameShape } from '../shape.js';
import type { Target } from '../target.js';
import { Value } from '../value.js';
import { keyRangeOf, rowsAs } from './key-ranges.js';
import { alongRows, named, op, rule } from './patterns.js';
import {
  asScores,
  innerSizeOf,
  isHeadDimension,
  mayBeRounded,
  rightOperandOf,
  sharedPrecisionOf,
} from './score-matmuls.js';

const MAX_DEPTH = 24;

type Uses = ReadonlyMap<Value, number>;

interface Sum {
  readonly form: OpOf<'reduceScores'>['form'];
  readonly terms: Value;
  /** Where these are −∞, the terms count for nothing. */
  readonly scores: Value;
}

/** The operands from which `value` follows in place, and which nothing else reads. */
const ownOperandsOf = (value: Value, uses: Uses): Value[] =>
  isPointwise(value) ? value.inputs.filter((input) => input.numel === value.numel && uses.get(input) === 1) : [];

function matmulsBehind(value: Value, uses: Uses, depth = MAX_DEPTH): Value[] {
  if (value.op.kind === 'matmul') return [value];
  return depth === 0 ? [] : ownOperandsOf(value, uses).flatMap((input) => matmulsBehind(input, uses, depth - 1));
}

const POWERS = named('powers', op('exp', named('shifted', op('sub', named('scores'), named('shift')))));

const exponentOf = rule(POWERS, ({ scores, shift, powers }) =>
  shift.dims.at(-1) === 1 && scores.numel === powers.numel ? scores : undefined,
);

/** Each row's largest score, and beside it the total of the powers. */
const statisticsOf = rule(
  op('concat', named('shift', alongRows('max', named('scores'))), named('total', alongRows('sum', POWERS))),
  (found, value) => (value.dims.at(-1) === 2 && found.scores.dtype === 'float32' ? found : undefined),
);

/** The s of a factor e^(s − r) of `value`, where r has one element for each row. */
function exponentIn(value: Value, uses: Uses, depth = MAX_DEPTH): Value | undefined {
  if (nameOf(value.op) === 'exp') return exponentOf(value);
  if (depth === 0 || !['mul', 'cast', 'reshape'].includes(nameOf(value.op))) return undefined;
  return ownOperandsOf(value, uses)
    .map((input) => exponentIn(input, uses, depth - 1))
    .find(Boolean);
}

function sumOf(value: Value, uses: Uses): Sum | undefined {
  const { op, inputs } = value;
  if (op.kind === 'matmul') {
    const scores = uses.get(inputs[0]) === 1 ? exponentIn(inputs[0], uses) : undefined;
    return scores && { form: op.transposeA ? 'transposedMatmul' : 'matmul', terms: inputs[0], scores };
  }
  const statistics = statisticsOf(value);
  if (!statistics) return undefined;
  const { scores, shift, shifted, powers, total } = statistics;
  const isClosed = [scores, shift, shifted, powers, total].every((part, i) => uses.get(part) === (i < 2 ? 2 : 1));
  return isClosed ? { form: 'statistics', terms: scores, scores } : undefined;
}

interface Match extends Sum {
  readonly products: readonly Value[];
  readonly precision: OpOf<'reduceScores'>['precision'];
}

function matchOf(value: Value, uses: Uses, wanted: Precision, target: Target): Match | undefined {
  const sum = sumOf(value, uses);
  if (!sum) return undefined;
  const { form, terms, scores } = sum;
  const products = matmulsBehind(terms, uses);
  if (products.length < 1 || products.length > 2 || products.includes(terms)) return undefined;
  const [{ dims }] = products;
  const own = form === 'statistics' ? [] : [value];
  const headDims = [...products.map(innerSizeOf), ...own.map((matmul) => matmul.dims[2])];
  const isAligned =
    scores.dims.at(-1) === dims[2] &&
    products.every((product) => sameShape(product.dims, dims)) &&
    own.every((matmul) => sameShape(terms.dims, dims) && matmul.dims[0] === dims[0]);
  const matmuls = [...products, ...own];
  if (!isAligned || !matmuls.every((matmul) => mayBeRounded(matmul, wanted))) return undefined;
  const precision = sharedPrecisionOf(matmuls, wanted, target.fused);
  const { step, maxForGradient } = target.headDimensions;
  const fits = headDims.every((size) => isHeadDimension(size, step, maxForGradient));
  return precision && fits ? { ...sum, products, precision } : undefined;
}

/** What takes the place of `value`. `copyOf` gives what has taken another's. */
function fusedFor(value: Value, match: Match, copyOf: (value: Value) => Value): Value {
  const { form, precision, products } = match;
  const [{ dims }] = products;
  const { first, last } = keyRangeOf(copyOf(match.scores));
  const bounds = { firstKey: first, lastKey: last };
  const extras = (['firstKey', 'lastKey'] as const).filter((name) => bounds[name]);
  const operands = [
    reshape(copyOf(match.terms), dims),
    ...(form === 'statistics' ? [] : [rightOperandOf(value)]),
    ...extras.map((name) => rowsAs(bounds[name] as Value, match.scores.dims, dims)),
  ];
  const sizes = form === 'statistics' ? dims.with(2, 2) : value.dims;
  return reshape(
    new Value({ kind: 'reduceScores', form, precision, extras }, operands, sizes, value.dtype),
    value.dims,
  );
}

/**
 * Finds the sums that attention's gradient is made of, each over scores that nothing else reads, and writes them with
 * `scores` and `reduceScores`: a softmax's statistics, and a matmul with the weights e^(f(Q · Kᵀ) − r) times anything.
 */
export function recogniseAttentionGradient(graph: Graph, precision: Precision, target: Target): Graph {
  if (target.fused.length === 0) return graph;
  const uses = countUses(graph);
  const matches = new Map<Value, Match>();
  const products = new Set<Value>();
  // Later values come first, since a matmul that gives scores cannot also be a sum over others.
  for (const value of [...uses.keys()].sort((a, b) => b.serial - a.serial)) {
    const match = products.has(value) ? undefined : matchOf(value, uses, precision, target);
    if (match) matches.set(value, match);
    for (const product of match?.products ?? []) products.add(product);
  }
  if (matches.size === 0) return graph;
  const copies = new Map<Value, Value>();
  return rewrite(graph, (value, original) => {
    const match = matches.get(original);
    const kept = products.has(original) ? asScores(value) : value;
    const copy = match ? fusedFor(value, match, (old) => copies.get(old) ?? old) : kept;
    copies.set(original, copy);
    return copy;
  });
}
