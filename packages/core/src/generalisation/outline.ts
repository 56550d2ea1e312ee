// A graph as a structure and a list of numbers, so that graphs which differ only in those can share a program. This is
// done for each new shape that users' code records, so it allocates little.

import { hash } from 'node:crypto';
import type { FlatGraph, FlatNode } from '../graph.js';
import { bytesOf } from '../host-data.js';
import type { Op, OpOf } from '../op.js';
import { offsetsOf } from './rebuild.js';

export interface Outline {
  /** Equal for graphs that differ in nothing but `numbers` and `messages`. */
  readonly structure: string;
  /** For each node in turn, those of `addNumbers`. A call has those of its body. */
  readonly numbers: Float64Array;
  /** Those of its checks, which mention sizes. */
  readonly messages: readonly string[];
}

class NumberList {
  private items = new Float64Array(256);
  private length = 0;

  get all(): Float64Array {
    return this.items.subarray(0, this.length);
  }

  push(number: number): void {
    if (this.length === this.items.length) this.reserve(1);
    this.items[this.length++] = number;
  }

  append(numbers: Float64Array): void {
    this.reserve(numbers.length);
    this.items.set(numbers, this.length);
    this.length += numbers.length;
  }

  private reserve(more: number): void {
    if (this.length + more <= this.items.length) return;
    const larger = new Float64Array(4 * (this.length + more));
    larger.set(this.all);
    this.items = larger;
  }
}

/** A literal that a number holds exactly. Any other is part of the structure. */
export const isPlainLiteral = (op: Op): op is OpOf<'literal'> =>
  op.kind === 'literal' && (typeof op.value === 'number' || Number.isSafeInteger(Number(op.value)));

/** Adds a node's numbers: its sizes, then its offsets, a literal's value, or whether a parameter is a scalar. */
function addNumbers({ op, dims }: FlatNode, numbers: NumberList): void {
  for (let axis = 0; axis < dims.length; axis++) numbers.push(dims[axis] as number);
  if (op.kind === 'parameter') numbers.push(Number(op.role === 'scalar'));
  else if (isPlainLiteral(op)) numbers.push(Number(op.value));
  else if (op.kind === 'slice' || op.kind === 'kernel' || 'pads' in op)
    for (const offset of offsetsOf(op)) numbers.push(offset as number);
}

const MAX_CODES = 1 << 16;
const codes = new Map<string, number>();
let lastCode = 0;

/** A number that no other text has. */
function codeOf(text: string): number {
  const known = codes.get(text);
  if (known !== undefined) return known;
  if (codes.size === MAX_CODES) codes.clear();
  codes.set(text, ++lastCode);
  return lastCode;
}

/** Adds plain data so that no two kinds of it read alike: each item starts with its type. */
function addData(data: unknown, words: NumberList): void {
  words.push(codeOf(typeof data));
  if (typeof data === 'number') words.push(data);
  else if (typeof data !== 'object' || data === null) words.push(codeOf(String(data)));
  else if (Array.isArray(data)) {
    words.push(-1 - data.length);
    for (let i = 0; i < data.length; i++) addData(data[i], words);
  } else {
    for (const key in data) {
      if (key === 'starts' || key === 'pads' || key === 'gridSize') continue;
      words.push(codeOf(key));
      addData((data as Record<string, unknown>)[key], words);
    }
    words.push(0);
  }
}

function addStructure(op: Op, words: NumberList): void {
  if (op.kind === 'elementwise') words.push(-codeOf(op.name));
  else if (op.kind === 'parameter') words.push(-codeOf(op.role === 'weight' ? 'weight' : 'input'));
  else if (op.kind === 'call') words.push(-codeOf(outlineOf(op.body).structure));
  else if (op.kind === 'check') words.push(-codeOf(`check ${op.code}`));
  else if (op.kind === 'reshape' || isPlainLiteral(op)) words.push(-codeOf(op.kind));
  else addData(op, words);
}

const outlines = new WeakMap<FlatGraph, Outline>();

/** For a graph whose sizes are plain numbers. */
export function outlineOf(graph: FlatGraph): Outline {
  const known = outlines.get(graph);
  if (known) return known;
  const [words, numbers] = [new NumberList(), new NumberList()];
  const messages: string[] = [];
  const addPositions = (positions: readonly number[]): void => {
    words.push(positions.length);
    for (let i = 0; i < positions.length; i++) words.push(positions[i]);
  };
  addPositions(graph.parameters);
  addPositions(graph.outputs);
  for (const node of graph.nodes) {
    const { op } = node;
    addStructure(op, words);
    words.push(codeOf(node.dtype));
    words.push(node.dims.length);
    addPositions(node.inputs);
    if (op.kind === 'check') messages.push(op.message);
    if (op.kind === 'call') numbers.append(outlineOf(op.body).numbers);
    else addNumbers(node, numbers);
  }
  const outline = { structure: hash('sha256', bytesOf(words.all)), numbers: numbers.all.slice(), messages };
  outlines.set(graph, outline);
  return outline;
}
