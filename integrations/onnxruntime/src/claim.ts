// Chooses the nodes that Sinter takes, and groups them.

import { ORT_PROVIDER, type OrtGraph, type OrtNode, type OrtValueInfo } from '@sinter/native';
import { dtypeOf, float8Of, nibblesOf, typeNameOf } from './element-types.js';
import { refuseUnknown } from './lower/contrib-signatures.js';
import { UnclaimedNode } from './lower/node.js';
import { hostInputsOf, isRandom, NEWEST_OPSET, operatorOf, ruleFor } from './lower/rules.js';

export interface Refusal {
  readonly node: OrtNode;
  readonly reason: string;
}

export interface Claim {
  /** Positions in the graph's nodes. Each group becomes one partition. */
  readonly groups: number[][];
  readonly refusals: readonly Refusal[];
}

type Values = ReadonlyMap<string, OrtValueInfo>;

/**
 * The 8-bit floats that stay within a partition, where alone the device can hold them: constants, and what only passes
 * from QuantizeLinear to DequantizeLinear nodes that are all Sinter's, and whose scales are constants.
 */
function innerFloat8In({ nodes, outputs, values: all }: OrtGraph, values: Values): Set<string> {
  const inner = new Set(all.filter(({ type }) => float8Of(type)).map(({ name }) => name));
  if (inner.size === 0) return inner;
  const made = new Set(nodes.flatMap((node) => (ruleFor(node)?.takesFloat8 ? node.outputs : [])));
  const isConstant = (name: string): boolean => values.get(name)?.constant !== undefined;
  for (const name of inner) if (!isConstant(name) && (!made.has(name) || outputs.includes(name))) inner.delete(name);
  for (let size = 0; size !== inner.size; ) {
    size = inner.size;
    for (const node of nodes) {
      const own = [...node.inputs, ...node.implicitInputs, ...node.outputs].filter(
        (name) => inner.has(name) && !isConstant(name),
      );
      const keeps = (): boolean =>
        node.provider === '' &&
        !refuseNode(node, values, inner) &&
        node.inputs.slice(1).filter(Boolean).every(isConstant);
      if (own.length > 0 && !keeps()) for (const name of own) inner.delete(name);
    }
  }
  return inner;
}

function refuseTypes(node: OrtNode, values: Values, float8: ReadonlySet<string>): string | false {
  for (const [index, name] of [...node.inputs, ...node.outputs].entries()) {
    const { type, constant } = values.get(name) ?? {};
    if (!name || (constant && nibblesOf(constant) && ruleFor(node)?.nibbleInputs?.includes(index))) continue;
    if (float8.has(name) && ruleFor(node)?.takesFloat8) continue;
    if (type === undefined) return `'${name}' is not known to be a tensor`;
    if (!dtypeOf(type)) return `'${name}' has the type ${typeNameOf(type)}`;
  }
  return false;
}

function refuseNode(node: OrtNode, values: Values, float8: ReadonlySet<string>): string | false {
  const rule = ruleFor(node);
  if (!rule) return `Sinter does not implement ${operatorOf(node)}`;
  if (node.since < (rule.since ?? 1) || node.since > NEWEST_OPSET) {
    return `Sinter does not implement version ${node.since} of ${node.op}`;
  }
  return (
    refuseTypes(node, values, float8) ||
    rule.refuse?.(new UnclaimedNode(node, values)) ||
    refuseUnknown(operatorOf(node), node)
  );
}

/** The longest list that is taken to hold sizes: a pair of pads for each of 8 axes. */
const MAX_SIZES = 16;

/**
 * Whether a value from outside the claimed nodes is left out, constant, or likely to be a short list. A list whose
 * length is open, such as the lengths of a batch, is data: a program for each of its values would never be reused.
 */
function mayHoldSizes(value: OrtValueInfo | undefined): boolean {
  if (!value || value.constant) return true;
  if (!value.shape) return dtypeOf(value.type) === 'int64';
  return value.shape.length <= 1 && value.shape.every((size) => typeof size === 'number' && size <= MAX_SIZES);
}

/**
 * Splits the claimed nodes into groups that are safe to fuse: no path may leave a group and come back. A node's stage
 * rises whenever a path into it passes from a claimed node to another, so none lies between nodes of one stage. It also
 * rises past each input that `awaited` names, whose elements must reach the host before the node can be lowered.
 */
export function convexGroups(
  nodes: readonly OrtNode[],
  claimed: readonly boolean[],
  awaited: (node: OrtNode) => readonly string[] = () => [],
): number[][] {
  const producers = new Map<string, number>();
  const stages: number[] = [];
  const groups: number[][] = [];
  nodes.forEach((node, index) => {
    const waits = awaited(node);
    let stage = 0;
    for (const name of [...node.inputs, ...node.implicitInputs]) {
      const from = producers.get(name);
      if (from === undefined) continue;
      const leavesDevice = claimed[from] && (!claimed[index] || waits.includes(name));
      stage = Math.max(stage, stages[from] + Number(leavesDevice));
    }
    stages.push(stage);
    for (const name of node.outputs.filter(Boolean)) producers.set(name, index);
    if (!claimed[index]) return;
    groups[stage] ??= [];
    groups[stage].push(index);
  });
  return groups.filter(Boolean);
}

export function claim(graph: OrtGraph): Claim {
  const values: Values = new Map(graph.values.map((value) => [value.name, value]));
  const [refusals, float8]: [Refusal[], Set<string>] = [[], innerFloat8In(graph, values)];

  // A run needs the elements of its host inputs, which mostly come from constants, shapes and short lists.
  // One that is computed from tensor data ends a partition, and the next starts once it is known.
  const computedOnHost = new Map<string, boolean>();
  const isOnHost = (name: string): boolean => computedOnHost.get(name) ?? mayHoldSizes(values.get(name));
  const isFromData = (name: string): boolean => computedOnHost.get(name) === false;

  const claimed = graph.nodes.map((node) => {
    // ONNX Runtime offers a graph again after inlining functions, with the earlier partitions in it.
    if (node.provider === ORT_PROVIDER) return false;
    const reason = refuseNode(node, values, float8) || (node.provider !== '' && `${node.provider} has it already`);
    if (reason) {
      refusals.push({ node, reason });
      return false;
    }
    const onHost = ruleFor(node)?.shapeOnly === true || (!isRandom(node) && node.inputs.every(isOnHost));
    for (const name of node.outputs.filter(Boolean)) computedOnHost.set(name, onHost);
    return true;
  });
  return { groups: convexGroups(graph.nodes, claimed, (node) => hostInputsOf(node).filter(isFromData)), refusals };
}
