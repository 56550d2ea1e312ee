// Tensors, modules and constants, nested in arrays and plain objects: what `grad`, `compile` and the optimisers take.

import { invalid, kindOf } from '@sinter/core';
import { Tensor } from './tensor.js';
import { Variable } from './variable.js';

/** Deeper nesting is taken for a cycle. */
const MAX_LEVELS = 100;

/** Whether `item` is a plain object, of any realm. */
export function isRecord(item: unknown): item is Record<string, unknown> {
  if (typeof item !== 'object' || item === null) return false;
  const prototype = Object.getPrototypeOf(item);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Tensors in arrays and plain objects, with a plain tensor in place of each variable. */
export type Plain<Tree> = Tree extends Tensor
  ? Tensor
  : Tree extends object
    ? { -readonly [Name in keyof Tree]: Plain<Tree[Name]> }
    : Tree;

/** A module, or anything else that lists its trainable variables by name. */
export interface HasParameters {
  /** The variables that get gradients. */
  parameters(): Record<string, Variable>;
}

const hasParameters = (item: object): item is HasParameters =>
  typeof (item as Partial<HasParameters>).parameters === 'function';

export function parametersOf(op: string, module: HasParameters): [string, Variable][] {
  const named = Object.entries(module.parameters());
  for (const [name, item] of named) {
    if (!(item instanceof Variable)) invalid(op, `parameters() gives ${kindOf(item)} for '${name}', not a variable`);
  }
  return named;
}

const moduleSerials = new WeakMap<object, number>();
let modulesSeen = 0;

function serialOf(module: HasParameters): number {
  if (!moduleSerials.has(module)) moduleSerials.set(module, modulesSeen++);
  return moduleSerials.get(module) as number;
}

/**
 * Appends the tensors of `tree` to `leaves`, and gives a key that says everything about it but their elements. A
 * variable or a module is no leaf: the key names it.
 */
export function flattenTree(tree: unknown, leaves: Tensor[], level = 0): string {
  if (tree instanceof Variable) return `variable ${tree.serial}`;
  if (tree instanceof Tensor) {
    leaves.push(tree);
    let key: string = tree.dtype;
    for (let axis = 0; axis < tree.shape.length; axis++) key += ` ${tree.shape[axis]}`;
    return key;
  }
  if (typeof tree === 'object' && tree !== null && hasParameters(tree)) return `module ${serialOf(tree)}`;
  if (level > MAX_LEVELS) invalid('compile', 'an argument or a result contains itself');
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
    `arguments and results are tensors, modules and constants in arrays and plain objects, not ${kindOf(tree)}`,
  );
}

/** A copy of a tree that `flattenTree` accepts, with each tensor replaced, variables included, in the same order. */
export function mapTree<Tree>(tree: Tree, replace: (tensor: Tensor) => Tensor): Tree {
  if (tree instanceof Tensor) return replace(tree) as Tree;
  if (typeof tree !== 'object' || tree === null || hasParameters(tree)) return tree;
  if (Array.isArray(tree)) return tree.map((item) => mapTree(item, replace)) as Tree;
  return Object.fromEntries(Object.entries(tree).map(([name, item]) => [name, mapTree(item, replace)])) as Tree;
}

/** A copy of `tree` with each tensor and each module replaced. `what` names it in errors. */
export function mapParams(
  op: string,
  what: string,
  tree: unknown,
  tensor: (leaf: Tensor, path: readonly string[]) => unknown,
  module: (leaf: HasParameters, path: readonly string[]) => unknown,
): unknown {
  const visit = (item: unknown, path: readonly string[]): unknown => {
    if (item instanceof Tensor) return tensor(item, path);
    if (typeof item !== 'object' || item === null) return item;
    if (hasParameters(item)) return module(item, path);
    if (path.length > MAX_LEVELS) invalid(op, `${what} contains itself`);
    if (Array.isArray(item)) return item.map((member, i) => visit(member, [...path, String(i)]));
    if (!isRecord(item))
      invalid(op, `${what} must be tensors and modules in arrays and plain objects, not ${kindOf(item)}`);
    return Object.fromEntries(Object.entries(item).map(([name, member]) => [name, visit(member, [...path, name])]));
  };
  return visit(tree, []);
}

/** The tensors of a tree, variables included, but not those in its modules. */
export function tensorsOfTree(op: string, what: string, tree: unknown): Tensor[] {
  const found: Tensor[] = [];
  mapParams(
    op,
    what,
    tree,
    (tensor) => found.push(tensor),
    () => undefined,
  );
  return found;
}

/** The converse of `tensorsOfTree`: a copy of the tree with these in place of its tensors. */
export function withTensors<Tree>(tree: Tree, tensors: readonly Tensor[]): Tree {
  let next = 0;
  return mapTree(tree, () => tensors[next++]);
}

/** What lies at the end of a path, if the tree reaches that far. */
export const memberAt = (tree: unknown, path: readonly string[]): unknown =>
  path.reduce((item, name) => (item as Record<string, unknown> | null | undefined)?.[name], tree);
