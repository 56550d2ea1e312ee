import { type Graph, rewrite } from '../graph.js';
import { keyOf, type Op } from '../op.js';
import type { Value } from '../value.js';

/** Computes equal values once. */
export function mergeCommonSubexpressions(graph: Graph): Graph {
  const opKeys = new Map<Op, string>();
  const seen = new Map<string, Value>();
  return rewrite(graph, (value) => {
    if (!opKeys.has(value.op)) opKeys.set(value.op, keyOf(value.op));
    const key = `${opKeys.get(value.op)} ${value.dtype} ${keyOf(value.dims)} ${value.inputs.map(({ serial }) => serial)}`;
    if (!seen.has(key)) seen.set(key, value);
    return seen.get(key) as Value;
  });
}
