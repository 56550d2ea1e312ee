// Finds which of a partition's values change from one set of input shapes to another.

import { bytesOf, isFloat, parameter, type Value } from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import { ruleFor } from '../lower/rules.js';
import { Lowering, type Source } from './lowering.js';
import type { Operands } from './operands.js';

/** A longer list of integers is not worth comparing. */
const MOST_COMPARED = 16;

export interface Survey {
  /** The values that follow from constants, shapes and host inputs, with no tensor's data. */
  readonly derived: ReadonlySet<string>;
  /** Those of them that are short lists of integers, which the host computes. */
  readonly lists: ReadonlySet<string>;
  /** The values that differed in shape or, if they are derived, in their elements. */
  readonly varying: ReadonlySet<string>;
}

/** `roots`, and all that follows from them alone, or from a node that `isRoot` accepts. */
export function followersOf(
  nodes: readonly OrtNode[],
  roots: Iterable<string>,
  isRoot: (node: OrtNode) => boolean = () => false,
): Set<string> {
  const names = new Set(roots);
  for (const node of nodes) {
    const follows = isRoot(node) || node.inputs.every((name) => !name || names.has(name));
    if (follows) for (const name of node.outputs) names.add(name);
  }
  return names;
}

/** Lowers the partition without compiling it, and notes each value's shape and each list's elements. */
function factsOf(source: Source, derived: ReadonlySet<string>, { types, elements }: Operands) {
  const lowering = new Lowering(source);
  const factOf = (name: string, value: Value): { shape: string; list?: string } => {
    const isList = derived.has(name) && !isFloat(value.dtype) && value.size <= MOST_COMPARED;
    const data = elements[source.inputs.indexOf(name)] ?? (isList ? lowering.peek(value) : undefined);
    return { shape: `${value.shape}`, list: data && `${bytesOf(data)}` };
  };
  try {
    for (const [i, name] of source.inputs.entries()) {
      const [{ shape, dtype }, known] = [types[i], elements[i]];
      lowering.values.set(name, known ? lowering.wrap(known, shape, dtype) : parameter(types[i]));
    }
    lowering.lower(source.nodes);
    return new Map([...lowering.values].map(([name, value]) => [name, factOf(name, value)]));
  } finally {
    lowering.release();
  }
}

export function survey(source: Source, before: Operands, after: Operands): Survey {
  const { nodes, inputs, constants, readOnHost } = source;
  const roots = [...constants.keys(), ...inputs.filter((name) => readOnHost.has(name))];
  const derived = followersOf(nodes, roots, (node) => ruleFor(node)?.shapeOnly === true);
  const [old, facts] = [before, after].map((operands) => factsOf(source, derived, operands));
  const [lists, varying] = [new Set<string>(), new Set<string>()];
  for (const [name, { shape, list }] of facts) {
    if (list !== undefined) lists.add(name);
    if (shape !== old.get(name)?.shape || list !== old.get(name)?.list) varying.add(name);
  }
  for (const node of nodes) {
    if (!node.inputs.some((name) => varying.has(name))) continue;
    for (const name of node.outputs) if (name && derived.has(name) && !lists.has(name)) varying.add(name);
  }
  return { derived, lists, varying };
}
