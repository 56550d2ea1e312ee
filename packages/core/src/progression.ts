// Graphs that differ only in their lengths, by equal steps, as a decoder's do from token to token.

import type { FlatGraph, FlatNode } from './graph.js';
import { type Op, sameData } from './op.js';
import { sameShape, sizeOf } from './shape.js';

/** The attribute of each primitive that may follow from a length. */
const LENGTHS: Partial<Record<Op['kind'], string>> = { literal: 'value', slice: 'starts', pad: 'pads' };

const UNLIKE = Symbol();

/** Whole numbers, or lists of them, taken `place` steps on from `first`. */
function stepped(first: unknown, second: unknown, place: number): unknown {
  if (sameData(first, second)) return first;
  if (typeof first === 'bigint' && typeof second === 'bigint') return first + BigInt(place) * (second - first);
  if (Array.isArray(first) && Array.isArray(second)) {
    const items = first.map((item, i) => stepped(item, second[i], place));
    return first.length !== second.length || items.includes(UNLIKE) ? UNLIKE : items;
  }
  const whole = Number.isSafeInteger(first) && Number.isSafeInteger(second);
  return whole ? (first as number) + place * ((second as number) - (first as number)) : UNLIKE;
}

/** The list of whole numbers that is `place` steps on from `first`, where `second` is one step on. */
export function numbersAt(
  first: readonly number[],
  second: readonly number[],
  place: number,
): readonly number[] | undefined {
  if (first.length !== second.length) return undefined;
  if (sameShape(first, second)) return first;
  const numbers: number[] = [];
  for (let i = 0; i < first.length; i++) numbers.push(first[i] + place * (second[i] - first[i]));
  return numbers;
}

function nodeAt(first: FlatNode, second: FlatNode, place: number): FlatNode | undefined {
  if (first === second) return first;
  const shape = numbersAt(first.shape, second.shape, place);
  const grows = shape?.every((size, axis) => size >= 0 && first.shape[axis] <= second.shape[axis]);
  if (!shape || !grows || first.dtype !== second.dtype || !sameShape(first.inputs, second.inputs)) return undefined;
  if (sameData(first.op, second.op)) return shape === first.shape ? first : { ...first, shape };
  const name = LENGTHS[first.op.kind] as keyof Op | undefined;
  if (!name || !sameData({ ...first.op, [name]: 0 }, { ...second.op, [name]: 0 })) return undefined;
  const lengths = stepped(first.op[name], second.op[name], place);
  if (lengths === UNLIKE || (Array.isArray(lengths) && lengths.flat().some((length) => length < 0))) return undefined;
  return { ...first, shape, op: { ...first.op, [name]: lengths } as Op };
}

/** How many steps can be taken back from `first` before an axis that grows is shorter than `least`. */
export function stepsAbove(least: number, first: FlatGraph, second: FlatGraph): number {
  let steps = Infinity;
  for (const [i, { shape }] of first.nodes.entries()) {
    for (const [axis, size] of shape.entries()) {
      const step = second.nodes[i].shape[axis] - size;
      if (step > 0) steps = Math.min(steps, Math.floor((size - least) / step));
    }
  }
  return Math.max(0, steps);
}

/** The graph that is `place` steps on from `first`, or back, if `second` differs from that only by being longer. */
export function graphAt(first: FlatGraph, second: FlatGraph, place: number): FlatGraph | undefined {
  const alike = sameShape(first.parameters, second.parameters) && sameShape(first.outputs, second.outputs);
  if (!alike || first.nodes.length !== second.nodes.length) return undefined;
  const nodes: FlatNode[] = [];
  for (let i = 0; i < first.nodes.length; i++) {
    const node = nodeAt(first.nodes[i], second.nodes[i], place);
    // Two axes that grow together do not make one that grows evenly.
    if (!node || (node.op.kind === 'reshape' && sizeOf(node.shape) !== sizeOf(nodes[node.inputs[0]].shape))) {
      return undefined;
    }
    nodes.push(node);
  }
  return { ...first, nodes };
}

const sameNode = (a: FlatNode, b: FlatNode): boolean =>
  a.dtype === b.dtype && sameShape(a.shape, b.shape) && sameShape(a.inputs, b.inputs) && sameData(a.op, b.op);

/** For graphs with as many nodes. */
const sameGraph = (a: FlatGraph, b: FlatGraph): boolean =>
  sameShape(a.parameters, b.parameters) &&
  sameShape(a.outputs, b.outputs) &&
  a.nodes.every((node, i) => sameNode(node, b.nodes[i]));

/** How many steps on from `first` a graph is, if it is exactly one of the progression's. */
export function placeOf(graph: FlatGraph, first: FlatGraph, second: FlatGraph): number | undefined {
  const at = first.nodes.findIndex(({ shape }, i) => sizeOf(shape) < sizeOf(second.nodes[i]?.shape ?? []));
  if (at < 0 || graph.nodes.length !== first.nodes.length) return undefined;
  const [start, next, own] = [first, second, graph].map(({ nodes }) => nodes[at].shape);
  const axis = start.findIndex((size, i) => size < next[i]);
  const place = (own[axis] - start[axis]) / (next[axis] - start[axis]);
  const guess = Number.isInteger(place) && graphAt(first, second, place);
  return guess && sameGraph(guess, graph) ? place : undefined;
}
