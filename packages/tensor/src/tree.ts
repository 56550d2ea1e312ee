// The arguments and results of a compiled function: tensors and constants, nested in arrays and plain objects.

import { invalid, kindOf } from '@sinter/core';
import { Tensor } from './tensor.js';
import { Variable } from './variable.js';

/** Deeper nesting is taken for a cycle. */
const MOST_LEVELS = 100;

/** Whether `item` is a plain object, of any realm. */
export function isRecord(item: unknown): item is Record<string, unknown> {
  if (typeof item !== 'object' || item === null) return false;
  const prototype = Object.getPrototypeOf(item);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * Appends the tensors of `tree` to `leaves`, and gives a key that says everything about it but their elements. A
 * variable is no leaf: the key names it.
 */
export function flattenTree(tree: unknown, leaves: Tensor[], level = 0): string {
  if (tree instanceof Variable) return `variable ${tree.serial}`;
  if (tree instanceof Tensor) {
    leaves.push(tree);
    let key: string = tree.dtype;
    for (let axis = 0; axis < tree.shape.length; axis++) key += ` ${tree.shape[axis]}`;
    return key;
  }
  if (level > MOST_LEVELS) invalid('compile', 'an argument or a result contains itself');
  if (Array.isArray(tree)) {
    let key = '[';
    for (const item of tree) key += `${flattenTree(item, leaves, level + 1)},`;
    return `${key}]`;
  }
  if (isRecord(tree)) {
    let key = '{';
    for (const name of Object.keys(tree)) key += `${name.length}:${name}${flattenTree(tree[name], leaves, level + 1)},`;
    return `${key}}`;
  }
  if (typeof tree === 'string') return JSON.stringify(tree);
  if (typeof tree === 'bigint') return `${tree}n`;
  if (Object.is(tree, -0)) return '-0';
  if (tree === null || tree === undefined || typeof tree === 'number' || typeof tree === 'boolean') return String(tree);
  return invalid(
    'compile',
    `arguments and results are tensors and constants in arrays and plain objects, not ${kindOf(tree)}`,
  );
}

/** A copy of a tree that `flattenTree` accepts, with each tensor replaced, variables included, in the same order. */
export function mapTree<Tree>(tree: Tree, replace: (tensor: Tensor) => Tensor): Tree {
  if (tree instanceof Tensor) return replace(tree) as Tree;
  if (typeof tree !== 'object' || tree === null) return tree;
  if (Array.isArray(tree)) return tree.map((item) => mapTree(item, replace)) as Tree;
  return Object.fromEntries(Object.entries(tree).map(([name, item]) => [name, mapTree(item, replace)])) as Tree;
}
