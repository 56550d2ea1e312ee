import { isFloat } from '../dtype.js';
import { behindReshapes, type Graph, inOrder, rewrite } from '../graph.js';
import { keyOf, type OpOf } from '../op.js';
import { narrow } from '../ops/layout.js';
import { full } from '../primitives/sources.js';
import { concat } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { Value } from '../value.js';
import { standsAlone } from './fuse.js';

/** Tensor Cores need the merged rows to start 16 bytes apart, and so do the kernels that read the slices. */
const COLUMN_MULTIPLE = 8;
/** A merged result stays in memory until the last of its slices has been read. */
const MAX_MERGED = 4;

const opOf = (matmul: Value): OpOf<'matmul'> => matmul.op as OpOf<'matmul'>;
const columnsOf = (matmul: Value): number => matmul.shape[2];

function isMergeable({ op, inputs: [left, ...weights], dtype, dims }: Value): boolean {
  if (op.kind !== 'matmul' || op.epilogue.residual || !isFloat(dtype) || !dim.isMultiple(dims[2], COLUMN_MULTIPLE))
    return false;
  return !left.invariant && weights.every(({ invariant }) => invariant) && weights[0].shape[0] === 1;
}

/** For each matmul that is merged, all that it is merged with, itself included. */
function familiesIn(graph: Graph): Map<Value, Value[]> {
  const order = inOrder(graph.outputs);
  // A fused kernel reads a slice where it lies. For any other reader it would have to be copied out.
  const wholeInputs = order.flatMap(({ op, inputs }) => (standsAlone(op) ? inputs : []));
  const neededWhole = new Set([...graph.outputs, ...wholeInputs].map(behindReshapes));
  const latest = new Map<string, Value[]>();
  const families = new Map<Value, Value[]>();
  for (const value of order) {
    if (!isMergeable(value) || neededWhole.has(value)) continue;
    const { epilogue, ...attributes } = opOf(value);
    const key = keyOf([value.inputs[0].serial, attributes, epilogue.clamp]);
    const open = latest.get(key);
    const family = open && open.length < MAX_MERGED ? open : [];
    family.push(value);
    latest.set(key, family);
    families.set(value, family);
  }
  return families;
}

function merge(left: Value, family: readonly Value[]): Value {
  const [first] = family;
  const op = opOf(first);
  const matrices = family.map(({ inputs }) => inputs[1]);
  const inputs = [left, concat(matrices, op.transposeB ? 1 : 2)];
  const bias = family.some((matmul) => opOf(matmul).epilogue.bias);
  const biasOf = (matmul: Value): Value => matmul.inputs[2] ?? full([columnsOf(matmul)], 0, matmul.dtype);
  if (bias) inputs.push(concat(family.map(biasOf), 0));
  const columns = family.reduce((total, matmul) => total + columnsOf(matmul), 0);
  return new Value({ ...op, epilogue: { ...op.epilogue, bias } }, inputs, first.dims.with(2, columns), first.dtype);
}

/** Turns the matmuls of one matrix with several weights, such as attention's Q, K and V, into one and its slices. */
export function mergeMatmuls(graph: Graph): Graph {
  const families = familiesIn(graph);
  if (![...families.values()].some(({ length }) => length > 1)) return graph;
  const merged = new Map<readonly Value[], Value>();
  return rewrite(graph, (value, original) => {
    const family = families.get(original);
    if (!family || family.length === 1) return value;
    const whole = merged.get(family) ?? merge(value.inputs[0], family);
    merged.set(family, whole);
    const start = family.slice(0, family.indexOf(original)).reduce((total, other) => total + columnsOf(other), 0);
    return narrow(whole, 2, start, columnsOf(value));
  });
}
