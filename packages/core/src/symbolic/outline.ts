// A graph as a structure and a list of numbers, so that graphs which differ only in those can share a program.

import { hash } from 'node:crypto';
import { ALL_DTYPES } from '../dtype.js';
import type { FlatGraph, FlatNode } from '../graph.js';
import { keyOf, type Op, type OpOf } from '../op.js';
import { offsetsOf } from './rebuild.js';

export interface Outline {
  /** Equal for graphs that differ in nothing but `numbers` and `messages`. */
  readonly structure: string;
  /** For each node in turn, those of `addNumbers`. A call has those of its body. */
  readonly numbers: Float64Array;
  /** Those of its checks, which mention sizes. */
  readonly messages: readonly string[];
}

/** A literal that a number holds exactly. Any other is part of the structure. */
export const isPlainLiteral = (op: Op): op is OpOf<'literal'> =>
  op.kind === 'literal' && (typeof op.value === 'number' || Number.isSafeInteger(Number(op.value)));

/** Adds a node's numbers: its sizes, then its offsets, a literal's value, or whether a parameter is a scalar. */
function addNumbers({ op, dims }: FlatNode, numbers: number[]): void {
  for (let axis = 0; axis < dims.length; axis++) numbers.push(dims[axis] as number);
  if (op.kind === 'parameter') numbers.push(Number(op.role === 'scalar'));
  else if (isPlainLiteral(op)) numbers.push(Number(op.value));
  else if (op.kind === 'slice' || 'pads' in op) numbers.push(...(offsetsOf(op) as number[]));
}

function structureOf(op: Op): string {
  if (op.kind === 'call') return outlineOf(op.body).structure;
  if (op.kind === 'parameter') return op.role === 'weight' ? 'weight' : 'input';
  if (op.kind === 'check') return `check ${op.code}`;
  if (isPlainLiteral(op)) return op.kind;
  return keyOf({ ...op, starts: undefined, pads: undefined });
}

const MAX_CODES = 1 << 16;
const codes = new Map<string, number>();
const codesOfOps = new WeakMap<Op, number>();
let lastCode = 0;

/** A number that no op of another structure has. */
function codeOf(op: Op): number {
  let code = codesOfOps.get(op);
  if (code !== undefined) return code;
  const structure = structureOf(op);
  code = codes.get(structure) ?? ++lastCode;
  if (codes.size === MAX_CODES) codes.clear();
  codes.set(structure, code);
  if (op.kind !== 'literal') codesOfOps.set(op, code);
  return code;
}

const outlines = new WeakMap<FlatGraph, Outline>();

/** For a graph whose sizes are plain numbers. */
export function outlineOf(graph: FlatGraph): Outline {
  const known = outlines.get(graph);
  if (known) return known;
  const words = [graph.parameters.length, ...graph.parameters, graph.outputs.length, ...graph.outputs];
  const numbers: number[] = [];
  const messages: string[] = [];
  for (const node of graph.nodes) {
    const { op, inputs } = node;
    words.push(codeOf(op), ALL_DTYPES.indexOf(node.dtype), node.dims.length, inputs.length);
    for (let i = 0; i < inputs.length; i++) words.push(inputs[i]);
    if (op.kind === 'check') messages.push(op.message);
    if (op.kind !== 'call') addNumbers(node, numbers);
    else for (let i = 0, inner = outlineOf(op.body).numbers; i < inner.length; i++) numbers.push(inner[i]);
  }
  const structure = hash('sha256', new Uint8Array(Int32Array.from(words).buffer));
  const outline = { structure, numbers: Float64Array.from(numbers), messages };
  outlines.set(graph, outline);
  return outline;
}
