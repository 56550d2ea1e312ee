// Matmuls by weights that are better not left to a library: those with few rows, and those whose weights are packed.
// It runs once the transforms of weights have been split off, so it sees the weights as they lie in memory.

import { bytesPer, isFloat } from '../dtype.js';
import { behindReshapes, type Graph, inOrder, rewrite, traverse } from '../graph.js';
import { keyOf, type OpOf } from '../op.js';
import { narrow, padAxis } from '../ops/layout.js';
import { NO_EPILOGUE } from '../primitives/contractions.js';
import { applyEpilogue } from '../primitives/decompose.js';
import { cast } from '../primitives/elementwise.js';
import { chunkOf, matvec, type StoredMatrix, storedMatrixOf } from '../primitives/matvec.js';
import { broadcastTo, concat, MAX_PARTS, reshape } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { untransposed } from './simplify.js';

/** Each row reads the matrix again, from the cache. With more rows, Tensor Cores win, even after unpacking. */
const MAX_ROWS = { floats: 2, packed: 8 };
/** A block of threads takes a whole row of the matrix at once. */
const MAX_CHUNKS = 1 << 13;
/** A larger matrix is unpacked in parts, so that the arena stays small beside the model. */
const MAX_UNPACKED_BYTES = 128 << 20;
const PART_MULTIPLE = 256;

const VIEWS = ['reshape', 'transpose', 'slice', 'concat', 'gather'];

/** The same view of weights, with no cast on the way. A sum in float32 has no need to round them. */
function uncast(matrix: Value): Value {
  const { op, inputs, dims } = matrix;
  if (op.kind === 'cast' && isFloat(inputs[0].dtype)) return uncast(inputs[0]);
  if (!VIEWS.includes(op.kind)) return matrix;
  const operands = inputs.map((input, i) => (op.kind === 'gather' && i === 1 ? input : uncast(input)));
  const isMixed = op.kind === 'concat' && operands.some(({ dtype }) => dtype !== operands[0].dtype);
  return isMixed ? matrix : new Value(op, operands, dims, operands[0].dtype);
}

/** Rows that were cut from whole blocks are taken whole. */
function uncut(matrix: Value): Value {
  const { op, inputs, dims } = behindReshapes(matrix);
  if (op.kind !== 'slice' || behindReshapes(inputs[0]).op.kind !== 'dequantize') return matrix;
  const cutsEnds = op.starts.every((start) => start === 0) && op.steps.every((step) => step === 1);
  const keepsRows = dims.at(-1) === matrix.dims[2] && dims.slice(0, -1).every((size, i) => size === inputs[0].dims[i]);
  return cutsEnds && keepsRows ? reshape(inputs[0], matrix.dims.with(2, inputs[0].dims[dims.length - 1])) : matrix;
}

interface Weights extends StoredMatrix {
  readonly matrix: Value;
}

function weightsOf({ op, inputs, dtype }: Value): Weights | undefined {
  if (op.kind !== 'matmul' || op.float8 || !isFloat(dtype) || bytesPer(dtype) > 4) return undefined;
  const byRows = op.transposeB ? uncast(inputs[1]) : untransposed(uncast(inputs[1]));
  if (!byRows) return undefined;
  const matrix = uncut(byRows);
  const [, rows, length] = matrix.dims;
  const stored = typeof rows === 'number' && typeof length === 'number' && storedMatrixOf(matrix, length);
  return stored && bytesPer(stored.format.dtype) <= 4 ? { ...stored, matrix } : undefined;
}

function suitsMatvec({ op, dims: [batch, rows] }: Value, weights: Weights, decodes: boolean): boolean {
  const { format, sources, indices, matrix } = weights;
  const chunks = (matrix.dims[2] as number) / chunkOf(format);
  if (!Number.isInteger(chunks) || chunks > MAX_CHUNKS || (op as OpOf<'matmul'>).transposeA) return false;
  if (!format.blocks && !(sources.every(({ invariant }) => invariant) && (decodes || indices.length > 0))) return false;
  if (matrix.dims[0] !== 1) return rows === 1;
  return dim.provesAtMost(dim.mul(batch, rows), format.blocks ? MAX_ROWS.packed : MAX_ROWS.floats);
}

function vectorsOf({ inputs: [a], dims: [batch, rows] }: Value, { matrix }: Weights): Value {
  const vectors = reshape(broadcastTo(a, a.dims.with(0, batch)), [dim.mul(batch, rows), a.dims[2]]);
  return padAxis(vectors, 1, 0, dim.sub(matrix.dims[2], a.dims[2]));
}

/** A matmul whose packed weights are unpacked just before it, a part at a time. */
function inParts(matmul: Value, { matrix }: Weights): Value {
  const { inputs, dims, dtype } = matmul;
  const op = { ...(matmul.op as OpOf<'matmul'>), transposeB: true };
  const [a, b] = inputs;
  const columns = matrix.dims[1] as number;
  const count = Math.ceil((dim.hint(matrix.numel) * bytesPer(b.dtype)) / MAX_UNPACKED_BYTES);
  const unpacked = (first: number, length: number): Value =>
    cast(narrow(narrow(matrix, 1, first, length), 2, 0, a.dims[op.transposeA ? 1 : 2]), b.dtype);
  if (count === 1) return new Value(op, inputs.with(1, unpacked(0, columns)), dims, dtype);
  const each = dim.roundUp(Math.ceil(columns / count), PART_MULTIPLE);
  const parts: Value[] = [];
  for (let first = 0; first < columns; first += each) {
    const length = Math.min(each, columns - first);
    const bare = { ...op, epilogue: NO_EPILOGUE };
    parts.push(new Value(bare, [a, unpacked(first, length)], dims.with(2, length), dtype));
  }
  return applyEpilogue(matmul, concat(parts, 2));
}

const POINTWISE = ['elementwise', 'cast', 'reshape'];

/** Whether two results meet element by element, as a gate and what it gates do. They then share a step as they are. */
function meetPointwise(pair: readonly Value[], users: ReadonlyMap<Value, readonly Value[]>): boolean {
  const [a, b] = pair.map((root) => {
    const reached = new Set([root]);
    for (const value of reached) {
      for (const user of users.get(value) ?? [])
        if (POINTWISE.includes(user.op.kind) && user.numel === root.numel) reached.add(user);
    }
    return reached;
  });
  return [...a].some((value) => b.has(value));
}

/** For each matmul that becomes a matvec, those that become one with it, such as Q, K and V. */
function familiesOf(graph: Graph, decodes: boolean): Map<Value, Value[]> {
  const users = new Map<Value, Value[]>();
  const byOperand = new Map<string, Value[]>();
  for (const value of inOrder(graph.outputs)) {
    for (const input of value.inputs) users.get(input)?.push(value) ?? users.set(input, [value]);
    const weights = weightsOf(value);
    if (!weights || !suitsMatvec(value, weights, decodes)) continue;
    const { format, matrix, indices } = weights;
    const isAlone = indices.length > 0 || matrix.dims[0] !== 1;
    const key = keyOf([isAlone ? value.serial : value.inputs[0].serial, isAlone, format, matrix.dims[2]]);
    byOperand.set(key, [...(byOperand.get(key) ?? []), value]);
  }
  const families = [...byOperand.values()].flatMap((family) =>
    family.length > MAX_PARTS || (family.length === 2 && meetPointwise(family, users))
      ? family.map((member) => [member])
      : [family],
  );
  return new Map(families.flatMap((family) => family.map((member) => [member, family])));
}

/** Unless the graph `decodes`, plain weights are left to the libraries, which need no other form of them. */
export function chooseMatvecs(graph: Graph, decodes: boolean, fusion: boolean): Graph {
  if (!traverse(graph.outputs).some((value) => weightsOf(value))) return graph;
  const families = fusion ? familiesOf(graph, decodes) : new Map<Value, Value[]>();
  const merged = new Map<readonly Value[], Value>();
  return rewrite(graph, (value, original) => {
    const [family, weights] = [families.get(original), weightsOf(value)];
    if (!family || !weights) return weights?.format.blocks ? inParts(value, weights) : value;
    const matrices = family.map((member) => (member === original ? weights : (weightsOf(member) as Weights)).matrix);
    const whole = merged.get(family) ?? matvec(vectorsOf(value, weights), concat(matrices, 1));
    merged.set(family, whole);
    const start = dim.sum(family.slice(0, family.indexOf(original)).map(({ dims }) => dims[2]));
    return applyEpilogue(value, reshape(narrow(whole, 1, start, value.dims[2]), value.dims));
  });
}
