import { extract, type Graph, inOrder } from '../graph.js';
import { parameter, type Value } from '../value.js';

export interface Hoisted {
  /** From the graph's parameters to the transformed weights. */
  readonly prepare: Graph;
  /** Its parameters are the graph's, then the outputs of `prepare`. */
  readonly main: Graph;
}

/** Constant folding: splits off the work that depends on weights alone, to be run once and kept. */
export function hoistWeights(graph: Graph): Hoisted {
  const weighted = new Set<Value>();
  const hoisted = new Set<Value>();
  for (const value of inOrder(graph.outputs)) {
    if (value.invariant) {
      if (value.op.kind === 'parameter' || value.inputs.some((input) => weighted.has(input))) weighted.add(value);
      continue;
    }
    for (let input of value.inputs) {
      while (input.op.kind === 'reshape' || input.op.kind === 'broadcast' || input.op.kind === 'unfold') {
        input = input.inputs[0];
      }
      if (weighted.has(input) && input.op.kind !== 'parameter') hoisted.add(input);
    }
  }
  if (hoisted.size === 0) return { prepare: { parameters: graph.parameters, outputs: [] }, main: graph };
  const placeholder = (input: Value): Value => (hoisted.has(input) ? parameter(input, 'weight') : input);
  return {
    prepare: { parameters: graph.parameters, outputs: [...hoisted] },
    main: extract([...graph.parameters, ...hoisted], graph.outputs, placeholder),
  };
}
