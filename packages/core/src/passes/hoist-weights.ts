import { isHalf } from '../dtype.js';
import { extract, type Graph, inOrder } from '../graph.js';
import * as dim from '../symbolic/dim.js';
import { parameter, type Value } from '../value.js';
import { standsAlone } from './fuse.js';

export interface Hoisted {
  /** From the graph's parameters to the transformed weights. */
  readonly prepare: Graph;
  /** Its parameters are the graph's, then the outputs of `prepare`. */
  readonly main: Graph;
}

/** A widened copy of a longer weight would cost more to read at each run than the cast does. */
const MAX_WIDENED = 1 << 16;

/** Whether an operand is better left to its reader, which then loads what it is made from. */
function isBetterLeft({ op, inputs, numel }: Value, reader: Value): boolean {
  if (op.kind !== 'cast') return op.kind === 'reshape' || op.kind === 'broadcast' || op.kind === 'unfold';
  return isHalf(inputs[0].dtype) && dim.hint(numel) > MAX_WIDENED && !standsAlone(reader.op);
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
      while (isBetterLeft(input, value)) input = input.inputs[0];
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
