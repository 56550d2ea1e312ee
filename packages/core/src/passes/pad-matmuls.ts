// Tensor Cores need each row of a matrix to start at a multiple of 16 bytes. A matmul with other sizes, such as one by a
// vocabulary of 50,257, is computed on padded operands. The work that follows stays padded for as long as it keeps the
// last axis, so its kernels load whole vectors too, and a gradient reaches the next matmul without a copy.

import { bytesPer, isHalf, type Scalar } from '../dtype.js';
import { type Graph, rewrite, traverse } from '../graph.js';
import type { OpOf } from '../op.js';
import { narrow, padAxis } from '../ops/layout.js';
import { less, where } from '../primitives/elementwise.js';
import { identityOf, isArgReducer } from '../primitives/reductions.js';
import { full, iota } from '../primitives/sources.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import { DEFAULT_TARGET } from '../target.js';
import { Value } from '../value.js';

/** With any size under this, a matmul waits for memory, and copying an operand costs more than it gains. */
const MIN_SIZE = 128;

const ROW_WISE = ['elementwise', 'cast', 'reshape', 'broadcast'];

const isPacked = ({ op, inputs }: Value): boolean =>
  op.kind === 'dequantize' ||
  (['cast', 'reshape', 'transpose', 'slice', 'gather'].includes(op.kind) && isPacked(inputs[0]));

/** The rows, terms and columns that a matmul should have, if it is to be padded. */
function paddedSizesOf({ op, inputs: [a, b], dims, dtype }: Value, rowAlignment: number): Dim[] | undefined {
  if (op.kind !== 'matmul' || op.float8 || (op.math !== 'tf32' && !isHalf(dtype)) || isPacked(b)) return undefined;
  const sizes = [dims[1], a.dims[op.transposeA ? 1 : 2], dims[2]];
  const isInnermost = [op.transposeA, !op.transposeA || op.transposeB, true];
  const multiple = rowAlignment / bytesPer(dtype);
  const isOdd = sizes.map((size, i) => isInnermost[i] && !dim.isMultiple(size, multiple));
  const suits = (size: Dim, i: number): boolean => dim.hint(size) >= MIN_SIZE && !(isOdd[i] && dim.isSymbolic(size));
  if (!isOdd.includes(true) || !sizes.every(suits)) return undefined;
  return sizes.map((size, i) => (isOdd[i] ? dim.roundUp(size, multiple) : size));
}

const lastOf = ({ dims }: Value): Dim => dims.at(-1) ?? 1;

export function padMatmuls(graph: Graph, { rowAlignment } = DEFAULT_TARGET): Graph {
  if (!traverse(graph.outputs).some((value) => paddedSizesOf(value, rowAlignment))) return graph;
  /** For a value that is the start of each row of a wider one, that one. The rest of its rows may hold anything. */
  const wider = new Map<Value, Value>();
  /** Attention's scores are never stored, and must keep their form. */
  const scores = new Set<Value>();

  function cut(wide: Value, length: Dim): Value {
    const value = narrow(wide, -1, 0, length);
    if (value !== wide) wider.set(value, wide);
    return value;
  }

  /** `x` with a last axis of `length`, which ends in `fill`. */
  function filled(x: Value, length: Dim, fill: Scalar = 0): Value {
    const wide = wider.get(x);
    if (!wide || lastOf(wide) !== length) return padAxis(x, -1, 0, dim.sub(length, lastOf(x)), fill);
    return where(less(iota(length), lastOf(x) as number), wide, full([], fill, x.dtype));
  }

  function paddedMatmul({ op, inputs, dims, dtype }: Value, [rows, terms, columns]: Dim[]): Value {
    const { transposeA, transposeB } = op as OpOf<'matmul'>;
    const matrix = (x: Value, sizes: Dim[], isTransposed = false): Value => {
      const [outer, inner] = isTransposed ? sizes.reverse() : sizes;
      return padAxis(filled(x, inner), 1, 0, dim.sub(outer, x.dims[1]));
    };
    const operands = [
      matrix(inputs[0], [rows, terms], transposeA),
      matrix(inputs[1], [terms, columns], transposeB),
      ...inputs.slice(2).map((term) => (term.rank === 1 ? filled(term, columns) : matrix(term, [rows, columns]))),
    ];
    return cut(narrow(new Value(op, operands, [dims[0], rows, columns], dtype), 1, 0, dims[1]), dims[2]);
  }

  function onWiderRows(value: Value, source: Value): Value {
    const { op, inputs, dims, dtype } = value;
    const length = lastOf(wider.get(source) as Value);
    if (op.kind === 'reduce' && !isArgReducer(op.reducer) && op.axes.includes(source.rank - 1))
      return new Value(op, [filled(source, length, identityOf(op.reducer, source.dtype))], dims, dtype);
    if (!(ROW_WISE.includes(op.kind) || op.kind === 'reduce') || lastOf(value) !== lastOf(source)) return value;
    const operands = inputs.map((input) => {
      const wide = wider.get(input);
      return lastOf(input) === 1 ? input : wide && lastOf(wide) === length ? wide : filled(input, length);
    });
    return cut(new Value(op, operands, dims.with(-1, length), dtype), lastOf(value));
  }

  return rewrite(graph, (value) => {
    const { op, inputs } = value;
    if (op.kind === 'scores' || (ROW_WISE.includes(op.kind) && inputs.some((input) => scores.has(input)))) {
      scores.add(value);
      return value;
    }
    const sizes = paddedSizesOf(value, rowAlignment);
    if (sizes) return paddedMatmul(value, sizes);
    const source = inputs.find((input) => wider.has(input));
    return source ? onWiderRows(value, source) : value;
  });
}
