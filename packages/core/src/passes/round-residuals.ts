import type { DType } from '../dtype.js';
import { behindReshapes, type Graph, rewrite, traverse } from '../graph.js';
import { nameOf } from '../op.js';
import { cast } from '../primitives/elementwise.js';
import { Value } from '../value.js';
import { narrowedValuesOf } from './narrowed-values.js';
import { type HalfType, halfTypeOf, narrowed } from './precision.js';

/** A 16-bit contraction that only constants have been applied to since, as by a bias or a batch norm. */
interface Branch {
  readonly contraction: Value;
  readonly dtype: HalfType;
  readonly isScaled: boolean;
}

const AFFINE = ['reshape', 'add', 'sub', 'mul', 'div'];
const VIEWS = ['reshape', 'transpose', 'pad'];

function branchesOf(order: readonly Value[]): Map<Value, Branch> {
  const branches = new Map<Value, Branch>();
  for (const value of order) {
    const [dtype, name] = [halfTypeOf(value), nameOf(value.op)];
    const varying = AFFINE.includes(name) ? value.inputs.filter(({ invariant }) => !invariant) : [];
    const branch = varying.length === 1 && varying[0].numel === value.numel && branches.get(varying[0]);
    if (dtype) branches.set(value, { contraction: value, dtype, isScaled: false });
    else if (branch) branches.set(value, { ...branch, isScaled: branch.isScaled || name === 'mul' || name === 'div' });
  }
  return branches;
}

/** For each value, the 16-bit contractions that read all of it. */
function readersOf(order: readonly Value[]): Map<Value, Value[]> {
  const readers = new Map<Value, Value[]>();
  for (const contraction of order.filter(halfTypeOf)) {
    for (let operand of contraction.inputs) {
      for (let isRead = true; isRead; operand = operand.inputs[0]) {
        readers.set(operand, [...(readers.get(operand) ?? []), contraction]);
        isRead = VIEWS.includes(operand.op.kind);
      }
    }
  }
  return readers;
}

const dependsOn = (value: Value, source: Value): boolean =>
  traverse([value], ({ serial }) => serial <= source.serial).includes(source);

/**
 * Rounds two kinds of term in a residual sum to 16 bits, with fusion or without it, so that a residual network keeps its
 * activations in that type:
 *
 * - The input of a block, which the block's own contractions have read in that type.
 * - A contraction after its batch norm, if both terms come from contractions and the sum is rounded anyway.
 */
export function roundResiduals(graph: Graph): Graph {
  const order = traverse(graph.outputs);
  if (!order.some(halfTypeOf)) return graph;
  const [branches, readers] = [branchesOf(order), readersOf(order)];
  const outputs = new Set(graph.outputs.map(behindReshapes));

  const skips = (term: Value, { contraction, dtype }: Branch): boolean => {
    const source = behindReshapes(term);
    if (source.invariant || source.op.kind === 'parameter' || outputs.has(source)) return false;
    return (readers.get(source) ?? []).some((reader) => halfTypeOf(reader) === dtype && dependsOn(contraction, reader));
  };

  const typeOfTerm = (sum: Value, term: Value, sumType: DType | undefined): HalfType | undefined => {
    if (nameOf(sum.op) !== 'add' || sum.inputs.some(({ numel }) => numel !== sum.numel)) return undefined;
    const other = sum.inputs[sum.inputs[0] === term ? 1 : 0];
    const [own, beside] = [branches.get(term), branches.get(other)];
    if (beside && skips(term, beside)) return beside.dtype;
    return own?.isScaled && own.dtype === sumType && (beside || skips(other, own)) ? own.dtype : undefined;
  };

  const types = narrowedValuesOf(graph, typeOfTerm);
  return rewrite(graph, (value, original) => {
    const wanted = original.inputs.map((term) => typeOfTerm(original, term, types.get(original)));
    if (!wanted.some(Boolean)) return value;
    const terms = value.inputs.map((term, i) => (wanted[i] ? cast(narrowed(term, wanted[i]), 'float32') : term));
    return new Value(value.op, terms, value.dims, value.dtype);
  });
}
