import { bytesPer, isFloat, isHalf } from '../dtype.js';
import { behindReshapes, type Graph, rewrite } from '../graph.js';
import { hasSymbolicAttributes, type OpOf, type Pads } from '../op.js';
import { weightBehindBarrier } from '../ops/barrier.js';
import { cast, div, elementwise, mul } from '../primitives/elementwise.js';
import { broadcastTo, reshape, slice, transpose } from '../primitives/views.js';
import { reachOf, spatialOf } from '../primitives/windows.js';
import { sameShape } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';
import { isLiteral, named, op, rule } from './patterns.js';

/** Transposes `x`, merging with a transpose that made it. */
export function mergeTranspose(x: Value, order: readonly number[]): Value {
  if (x.op.kind !== 'transpose') return transpose(x, order);
  const inner = x.op.order;
  const merged = order.map((axis) => inner[axis]);
  return transpose(x.inputs[0], merged);
}

/** A transpose that moves only axes of size 1 leaves memory as it is. */
function withoutIdleTranspose(value: Value): Value {
  if (value.op.kind !== 'transpose') return value;
  const [x] = value.inputs;
  const moved = value.op.order.filter((axis) => x.dims[axis] !== 1);
  return moved.every((axis, i) => i === 0 || moved[i - 1] < axis) ? reshape(behindReshapes(x), value.dims) : value;
}

/** Elementwise ops broadcast by themselves, and do less work on the smaller operand. */
function withoutBroadcasts(value: Value, { name }: OpOf<'elementwise'>): Value {
  const inputs = value.inputs.map((input) => (input.op.kind === 'broadcast' ? input.inputs[0] : input));
  if (name === 'pow' && isLiteral(inputs[1], 2))
    return broadcastTo(elementwise('mul', [inputs[0], inputs[0]]), value.dims);
  const one = name === 'mul' ? inputs.findIndex((input) => isLiteral(input, 1)) : -1;
  if (one >= 0) return broadcastTo(inputs[1 - one], value.dims);
  if (value.numel === 0 || inputs.every((input, i) => input === value.inputs[i])) return value;
  return broadcastTo(elementwise(name, inputs), value.dims);
}

const POWERS = named('powers', op('exp', op('sub', named('x'), named('top', op('max', named('x'))))));

/** A softmax's total is at least 1, so its reciprocal is safe, and a product is far less work than a quotient. */
const withoutSoftmaxDivision = rule(op('div', POWERS, named('total', op('sum', POWERS))), ({ powers, top, total }) =>
  powers.dtype === 'float32' && sameShape(top.dims, total.dims) ? mul(powers, div(1, total)) : undefined,
);

function withoutWidening(value: Value): Value {
  const middle = behindReshapes(value.inputs[0]);
  if (middle.op.kind !== 'cast') return value;
  const [source] = middle.inputs;
  const lossless = isFloat(source.dtype) && isFloat(middle.dtype) && bytesPer(middle.dtype) > bytesPer(source.dtype);
  return lossless ? reshape(cast(source, value.dtype), value.dims) : value;
}

/** Slices the one part of a concatenation that a slice lies in, so that it does not wait for the others. */
function withinPart(value: Value): Value {
  const { op, inputs, dims } = value;
  if (op.kind !== 'slice' || inputs[0].op.kind !== 'concat') return value;
  const { axis } = inputs[0].op;
  let first = op.starts[axis];
  for (const part of inputs[0].inputs) {
    const ends = [first, dim.add(first, dim.mul(dim.sub(dims[axis], 1), op.steps[axis]))];
    if (ends.every((end) => dim.provesAtMost(0, end) && dim.provesLess(end, part.dims[axis])))
      return withinPart(slice(part, op.starts.with(axis, first), dims, op.steps));
    first = dim.sub(first, part.dims[axis]);
  }
  return value;
}

/** A concatenation of all the neighbouring slices of a value is that value. */
function withoutSlicing(value: Value, { axis, grows }: OpOf<'concat'>): Value {
  const [source] = value.inputs[0].inputs;
  if (grows || !source || !sameShape(source.dims, value.dims)) return value;
  let next: Dim = 0;
  for (const { op, inputs, dims } of value.inputs) {
    if (op.kind !== 'slice' || inputs[0] !== source || op.steps.some((step) => step !== 1)) return value;
    if (op.starts[axis] !== next) return value;
    next = dim.add(next, dims[axis]);
  }
  return source;
}

/** Moves a pad of the spatial axes into the convolution that reads it. */
function absorbPad(value: Value, op: OpOf<'conv' | 'convFilter'>): Value {
  const [padded, ...rest] = value.inputs;
  const fill = (op.kind === 'conv' && op.fill) || 0;
  if (padded.op.kind !== 'pad' || padded.op.fill !== fill || hasSymbolicAttributes(padded.op)) return value;
  const added = padded.op.pads as Pads;
  if ([...added[0], ...added[added.length - 1]].some((count) => count > 0)) return value;
  const pads: Pads = op.pads.map(([before, after], i) => [before + added[i + 1][0], after + added[i + 1][1]]);
  const window = spatialOf(op.kind === 'conv' ? rest[0].shape : value.shape);
  // Few library engines take a window that lies wholly in the padding.
  if (pads.some((pair, i) => Math.max(...pair) >= reachOf(window[i], op.dilations[i]))) return value;
  return new Value({ ...op, pads }, [padded.inputs[0], ...rest], value.dims, value.dtype);
}

/** The matrices that `operand` is the transpose of, if it is one. */
export function untransposed(operand: Value): Value | undefined {
  const source = behindReshapes(operand);
  if (source.op.kind !== 'transpose' || !sameShape(source.dims.slice(-2), operand.dims.slice(1))) return undefined;
  const last = source.rank - 1;
  const swapsLastTwo = source.op.order.every((axis, i) => axis === (i < last - 1 ? i : 2 * last - 1 - i));
  const [batch, rows, columns] = operand.dims;
  return swapsLastTwo ? reshape(behindReshapes(source.inputs[0]), [batch, columns, rows]) : undefined;
}

function absorbTransposes(value: Value, op: OpOf<'matmul'>): Value {
  const [a, b, ...terms] = value.inputs;
  const [left, right] = [untransposed(a), untransposed(b)];
  const flipped = {
    ...op,
    transposeA: op.transposeA !== (left !== undefined),
    transposeB: op.transposeB !== (right !== undefined),
  };
  return new Value(flipped, [left ?? a, right ?? b, ...terms], value.dims, value.dtype);
}

function simplifyOne(value: Value): Value {
  const { op } = value;
  const [x] = value.inputs;
  switch (op.kind) {
    case 'reshape': {
      const source = behindReshapes(x);
      const uniform = source.op.kind === 'broadcast' && source.inputs[0].numel === 1;
      return uniform ? broadcastTo(reshape(source.inputs[0], []), value.dims) : reshape(source, value.dims);
    }
    case 'broadcast':
      return x.op.kind === 'broadcast' ? broadcastTo(x.inputs[0], value.dims) : value;
    case 'transpose':
      return withoutIdleTranspose(mergeTranspose(x, op.order));
    case 'slice':
      return withinPart(value);
    case 'concat':
      return withoutSlicing(value, op);
    case 'cast': {
      // Attention rounds its result as it writes it.
      const source = behindReshapes(x);
      if (source.op.kind === 'attend' && x.dtype === 'float32' && isHalf(value.dtype))
        return reshape(new Value(source.op, source.inputs, source.dims, value.dtype), value.dims);
      if (x.op.kind === 'broadcast' && isHalf(x.dtype)) return broadcastTo(cast(x.inputs[0], value.dtype), value.dims);
      return withoutWidening(value);
    }
    case 'elementwise':
      return weightBehindBarrier(value) ?? withoutSoftmaxDivision(value) ?? withoutBroadcasts(value, op);
    case 'conv':
    case 'convFilter':
      return absorbPad(value, op);
    case 'matmul':
      // FP8 Tensor Cores take one layout only.
      return op.float8 ? value : absorbTransposes(value, op);
    default:
      return value;
  }
}

/** Local rewrites that change no result: merges views and casts, and moves them into the contractions that read them. */
export const simplify = (graph: Graph): Graph => rewrite(graph, simplifyOne);
