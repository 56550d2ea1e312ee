// A graph as a structure and a list of numbers, so that graphs which differ only in those can share a program. This is
// done for each new shape that users' code records, so it allocates little.

import { hash } from 'node:crypto';
import type { FlatGraph, FlatNode, Listing } from '../graph.js';
import { bytesOf } from '../host-data.js';
import type { Op, OpOf, Role } from '../op.js';
import { literal } from '../primitives/sources.js';
import type { Dims } from '../symbolic/shape-env.js';
import { PARAMETERS, type Value } from '../value.js';
import { offsetsOf, withOffsets } from './rebuild.js';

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
  length = 0;

  /** Removes the numbers from `start` on. The view of them lasts until more are added. */
  takeFrom(start: number): Float64Array {
    const taken = this.items.subarray(start, this.length);
    this.length = start;
    return taken;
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
    const larger = new Float64Array(2 * (this.length + more));
    larger.set(this.items);
    this.items = larger;
  }
}

/** A literal that a number holds exactly. Any other is part of the structure. */
export const isPlainLiteral = (op: Op): op is OpOf<'literal'> =>
  op.kind === 'literal' && (typeof op.value === 'number' || Number.isSafeInteger(Number(op.value)));

/** Scratch that is used as a stack, since a call's body is outlined in the middle of its graph. */
const [words, numbers] = [new NumberList(), new NumberList()];

const hasOffsets = (op: Op): boolean => op.kind === 'slice' || op.kind === 'kernel' || 'pads' in op;

/** Adds a node's numbers: its sizes, then its offsets, a literal's value, or whether a parameter is a scalar. */
function addNumbers(op: Op, dims: Dims): void {
  for (let axis = 0; axis < dims.length; axis++) numbers.push(dims[axis] as number);
  if (op.kind === 'parameter') numbers.push(Number(op.role === 'scalar'));
  else if (isPlainLiteral(op)) numbers.push(Number(op.value));
  else if (op.kind !== 'elementwise' && hasOffsets(op))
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
function addData(data: unknown): void {
  words.push(codeOf(typeof data));
  if (typeof data === 'number') words.push(data);
  else if (typeof data !== 'object' || data === null) words.push(codeOf(String(data)));
  else if (Array.isArray(data)) {
    words.push(-1 - data.length);
    for (let i = 0; i < data.length; i++) addData(data[i]);
  } else {
    for (const key in data) {
      if (key === 'starts' || key === 'pads' || key === 'gridSize') continue;
      words.push(codeOf(key));
      addData((data as Record<string, unknown>)[key]);
    }
    words.push(0);
  }
}

function addStructure(op: Op): void {
  if (op.kind === 'elementwise') words.push(-codeOf(op.name));
  else if (op.kind === 'parameter') words.push(-codeOf(op.role === 'weight' ? 'weight' : 'input'));
  else if (op.kind === 'call') words.push(-codeOf(outlineOfBody(op.body).structure));
  else if (op.kind === 'check') words.push(-codeOf(`check ${op.code}`));
  else if (op.kind === 'pick') words.push(-0.5 - op.output);
  else if (op.kind === 'reshape' || op.kind === 'broadcast' || isPlainLiteral(op)) words.push(-codeOf(op.kind));
  else addData(op);
}

/** Values whose positions are current, or positions. */
type Places = readonly (Value | number)[];

function addPositions(places: Places): void {
  words.push(places.length);
  for (let i = 0; i < places.length; i++) {
    const place = places[i];
    words.push(typeof place === 'number' ? place : place.position);
  }
}

function outline(
  nodes: readonly (Value | FlatNode)[],
  { parameters, outputs }: { readonly parameters: Places; readonly outputs: Places },
  roles: readonly Role[],
): Outline {
  const [firstWord, firstNumber] = [words.length, numbers.length];
  const messages: string[] = [];
  addPositions(parameters);
  addPositions(outputs);
  for (let position = 0; position < nodes.length; position++) {
    const node = nodes[position];
    const op = position < roles.length ? PARAMETERS[roles[position]] : node.op;
    addStructure(op);
    words.push(codeOf(node.dtype));
    words.push(node.dims.length);
    addPositions(node.inputs);
    if (op.kind === 'check') messages.push(op.message);
    if (op.kind === 'call') numbers.append(outlineOfBody(op.body).numbers);
    else addNumbers(op, node.dims);
  }
  const structure = hash('sha256', bytesOf(words.takeFrom(firstWord)));
  return { structure, numbers: numbers.takeFrom(firstNumber).slice(), messages };
}

const bodyOutlines = new WeakMap<FlatGraph, Outline>();

function outlineOfBody(body: FlatGraph): Outline {
  if (!bodyOutlines.has(body)) bodyOutlines.set(body, outline(body.nodes, body, []));
  return bodyOutlines.get(body) as Outline;
}

/** For a graph whose sizes are plain numbers. */
export const outlineOf = (listing: Listing): Outline => outline(listing.values, listing, listing.roles);

/** The converse of `outlineOf`: the graph with the given outline, made from any other that has its structure. */
export function withOutline(graph: FlatGraph, given: Outline): FlatGraph {
  let [slot, check] = [0, 0];
  const next = (): number => given.numbers[slot++];
  function renumbered(node: FlatNode): FlatNode {
    const { op } = node;
    if (op.kind === 'call')
      return { ...node, op: { ...op, body: { ...op.body, nodes: op.body.nodes.map(renumbered) } } };
    const dims = node.dims.map(next);
    if (op.kind === 'parameter') {
      const role = next() ? 'scalar' : 'input';
      return { ...node, dims, op: op.role === 'weight' ? op : PARAMETERS[role] };
    }
    if (isPlainLiteral(op)) return { ...node, dims, op: literal(next(), node.dtype).op };
    if (op.kind === 'check') return { ...node, dims, op: { ...op, message: given.messages[check++] } };
    return { ...node, dims, op: hasOffsets(op) ? withOffsets(op, offsetsOf(op).map(next)) : op };
  }
  return { ...graph, nodes: graph.nodes.map(renumbered) };
}
