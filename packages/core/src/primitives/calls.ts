import { invalid } from '../errors.js';
import { flatten, type Graph, inflate, rewrite } from '../graph.js';
import { Lru } from '../lru.js';
import type { OpOf } from '../op.js';
import { parameter, Value } from '../value.js';
import { result } from './sources.js';

const bodies = new Lru<string, OpOf<'call'>>(1024);

function trace(
  key: string,
  inputs: readonly Value[],
  build: (inputs: readonly Value[]) => readonly Value[],
): OpOf<'call'> {
  const parameters = inputs.map((input) => parameter(input));
  const body = flatten(inlineCalls({ parameters, outputs: build(parameters) }));
  if (
    body.nodes.some(({ op }, position) => op.kind === 'check' || (op.kind === 'parameter' && position >= inputs.length))
  ) {
    invalid('call', `the body of '${key}' must use only its inputs, and make no checks`);
  }
  return { kind: 'call', body };
}

/**
 * What `build(inputs)` gives, recorded as one node however many it makes. `build` runs once for each key and set of
 * input types, so `key` must name everything else that it depends on. The compiler inlines calls before all else.
 */
export function call(
  key: string,
  inputs: readonly Value[],
  build: (inputs: readonly Value[]) => readonly Value[],
): Value[] {
  let signature = key;
  for (const { dtype, shape } of inputs) signature += ` ${dtype} ${shape}`;
  const op = bodies.obtain(signature, () => trace(key, inputs, build));
  const node = new Value(op, [...inputs], [], 'float32');
  return op.body.outputs.map((position, output) => {
    const { shape, dtype } = op.body.nodes[position];
    return result({ kind: 'pick', output }, [node], shape, dtype);
  });
}

/** Replaces each call by its body. */
export function inlineCalls(graph: Graph): Graph {
  const results = new Map<Value, readonly Value[]>();
  return rewrite(graph, (value) => {
    const { op, inputs } = value;
    if (op.kind === 'call') results.set(value, inflate(op.body, inputs).outputs);
    return op.kind === 'pick' ? (results.get(inputs[0]) as readonly Value[])[op.output] : value;
  });
}
