import type { FlatGraph } from '../graph.js';
import { isContraction, nameOf, type Op } from '../op.js';
import { epilogueOf } from '../primitives/decompose.js';
import { showDims } from '../shape.js';

const UNLISTED: readonly Op['kind'][] = ['parameter', 'literal', 'size', 'reshape'];

function namesOf(op: Op): string[] {
  if (!isContraction(op)) return UNLISTED.includes(op.kind) ? [] : [nameOf(op)];
  const { bias, residual, clamp } = epilogueOf(op);
  return [op.kind, ...(bias ? ['bias'] : []), ...(residual ? ['residual'] : []), ...(clamp === 'none' ? [] : [clamp])];
}

/** A step's primitives and types, as reports and errors show them. */
export function describeStep({ nodes, parameters, outputs }: FlatGraph): { ops: string; shapes: string } {
  const types = (positions: readonly number[]): string =>
    positions.map((position) => nodes[position].dtype + showDims(nodes[position].dims)).join(', ');
  const names = new Set([...nodes.filter(({ op }) => isContraction(op)), ...nodes].flatMap(({ op }) => namesOf(op)));
  return { ops: [...names].join('+') || 'copy', shapes: `${types(parameters)} -> ${types(outputs)}` };
}
