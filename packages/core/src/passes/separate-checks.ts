import { type Graph, rewrite, traverse } from '../graph.js';
import { concat, reshape } from '../primitives/views.js';

/**
 * Takes out every `check`. If there were any, the graph gains a last output, its status: one bool for each, in the
 * order of `traverse`.
 */
export function separateChecks(graph: Graph): Graph {
  const checks = traverse(graph.outputs).filter(({ op }) => op.kind === 'check');
  if (checks.length === 0) return graph;
  const flags = checks.map(({ inputs }) => reshape(inputs[1], [1]));
  const withStatus = { parameters: graph.parameters, outputs: [...graph.outputs, concat(flags, 0)] };
  return rewrite(withStatus, (value) => (value.op.kind === 'check' ? value.inputs[0] : value));
}
