// A program never writes the rows that a cache already has. Its output is only the new ones, the tail, and whoever runs
// it puts that straight after the old ones.

import { bytesPer } from '../dtype.js';
import { behindReshapes, type Graph } from '../graph.js';
import * as dim from '../symbolic/dim.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

/** An output that is likely to be appended to. */
export interface Append {
  readonly output: number;
  /** The parameter that it starts with, which the program leaves out. Without one, the program writes all of it. */
  readonly input?: number;
  readonly rowBytes: Dim;
}

/** Kernels store this many bytes at a time, so a tail must start at a multiple. */
const TAIL_ALIGNMENT = 16;

export function separateAppends({ parameters, outputs }: Graph): { graph: Graph; appends: Append[] } {
  const appends: Append[] = [];
  const tails = outputs.map((value, output) => {
    const { op, inputs, dims, dtype } = behindReshapes(value);
    if (op.kind !== 'concat' || !op.grows) return value;
    const rowBytes = dim.mul(dim.product(dims.slice(1)), bytesPer(dtype));
    const input = parameters.indexOf(behindReshapes(inputs[0]));
    const isInPlace = inputs.length === 2 && input >= 0 && dim.isMultiple(rowBytes, TAIL_ALIGNMENT);
    appends.push({ output, rowBytes, input: isInPlace ? input : undefined });
    return isInPlace ? inputs[1] : value;
  });
  return { graph: { parameters, outputs: tails }, appends };
}

/** Makes each tail a copy that nothing reads, since a library would count on a wider alignment than it has. */
export function withTailsApart({ parameters, outputs }: Graph, appends: readonly Append[]): Graph {
  const tails = new Set(appends.flatMap(({ input, output }) => (input === undefined ? [] : output)));
  const copyOf = (value: Value): Value => new Value({ kind: 'broadcast' }, [value], value.dims, value.dtype);
  return { parameters, outputs: outputs.map((value, i) => (tails.has(i) ? copyOf(value) : value)) };
}
