import { HOST_KERNELS } from '../kernels/host.js';

/** A node of a graph model's topology. */
export interface GraphNode {
  readonly op: string;
  readonly name: string;
}

/** tfjs runs these without a kernel of their name: through another host kernel, or in its own JavaScript. */
const OTHER_OPS: Readonly<Record<string, string>> = {
  NonMaxSuppressionV2: HOST_KERNELS.NonMaxSuppressionV3,
  Where: HOST_KERNELS.Unique,
  ListDiff: HOST_KERNELS.Unique,
};

const REASONS = new Map(Object.entries({ ...HOST_KERNELS, ...OTHER_OPS }));

/** The nodes of a graph model that run on the host, as far as their ops tell, and why. */
export const hostNodesOf = (nodes: readonly GraphNode[]): { op: string; name: string; reason: string }[] =>
  nodes.flatMap(({ op, name }) => (REASONS.has(op) ? { op, name, reason: REASONS.get(op) as string } : []));
