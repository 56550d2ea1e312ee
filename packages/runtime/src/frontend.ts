import { type HostArray, invalid, type Shape, type Value } from '@sinter/core';
import type { Runtime } from './runtime.js';

/** Elements that a runtime has. */
export interface Resident {
  readonly runtime: Runtime;
  readonly value: Value;
}

/** Elements that only the host framework has. `dtype` is in its terms. */
export interface Foreign {
  readonly data: HostArray | readonly string[];
  readonly shape: Shape;
  readonly dtype: string;
}

export type Elements = Resident | Foreign;

export const isResident = (elements: Elements): elements is Resident => 'runtime' in elements;

/** What the batcher, the prefetcher and groups need to know of one frontend's tensors. */
export interface Frontend<Tensor> {
  isTensor(item: unknown): item is Tensor;
  /** The elements, for as long as the tensor lives. `op` is for errors. */
  open(op: string, tensor: Tensor): Elements;
  /** A new tensor, which takes over a hold on a resident value. */
  make(elements: Elements): Tensor;
  /** A second call does nothing. */
  dispose(tensor: Tensor): void;
  /** Calls `work`, and frees the tensors that it made and did not return. If it gives a promise, all are kept. */
  scoped<Result>(work: () => Result): Result;
}

/** Deeper nesting is taken for a cycle. */
const MAX_LEVELS = 100;

function isPlainObject(item: object): boolean {
  const prototype = Object.getPrototypeOf(item);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Leaves that were taken out of arrays and plain objects. */
export interface Nest<Leaf> {
  readonly leaves: readonly Leaf[];
  /** Tells the nesting and the constants in it, with `*` for each leaf. */
  readonly outline: string;
  /** The same nesting around other leaves. */
  rebuild(leaves: readonly unknown[]): unknown;
}

/** Takes apart leaves and constants that are nested in arrays and plain objects. `wanted` names the leaves in errors. */
export function unnest<Leaf>(
  op: string,
  wanted: string,
  root: unknown,
  isLeaf: (item: unknown) => item is Leaf,
): Nest<Leaf> {
  const leaves: Leaf[] = [];
  let outline = '';
  const visit = (item: unknown, level: number): Nest<Leaf>['rebuild'] => {
    if (isLeaf(item)) {
      const index = leaves.push(item) - 1;
      outline += '*,';
      return (others) => others[index];
    }
    if (item === null || !['object', 'function', 'symbol'].includes(typeof item)) {
      outline += `${typeof item === 'string' ? JSON.stringify(item) : `${item}${typeof item === 'bigint' ? 'n' : ''}`},`;
      return () => item;
    }
    if (level > MAX_LEVELS) invalid(op, 'an array or an object contains itself');
    if (Array.isArray(item)) {
      outline += '[';
      const parts = Array.from(item, (part) => visit(part, level + 1));
      outline += '],';
      return (others) => parts.map((part) => part(others));
    }
    if (typeof item !== 'object' || !isPlainObject(item)) {
      invalid(op, `it takes ${wanted} and constants in arrays and plain objects, not a ${item?.constructor?.name}`);
    }
    outline += '{';
    const parts = Object.entries(item).map(([name, part]) => {
      outline += `${JSON.stringify(name)}:`;
      return [name, visit(part, level + 1)] as const;
    });
    outline += '},';
    return (others) => Object.fromEntries(parts.map(([name, part]) => [name, part(others)]));
  };
  const rebuild = visit(root, 0);
  return { leaves, outline: outline.slice(0, -1), rebuild };
}
