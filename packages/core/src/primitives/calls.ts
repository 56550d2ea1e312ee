import { invalid } from '../errors.js';
import { flatten, type Graph, inflate, rewrite } from '../graph.js';
import { Lru } from '../lru.js';
import { keyOf, type OpOf, sameData } from '../op.js';
import { sameShape } from '../shape.js';
import { parameter, Value } from '../value.js';
import { result } from './sources.js';

/** A name, or any plain data. */
type Key = string | object;

interface Traced {
  readonly key: Key;
  readonly op: OpOf<'call'>;
}

/** Bodies by a hash of their inputs' shapes. Spelling the shapes out as text would cost more than a small body does. */
const bodies = new Lru<number, Traced[]>(1024);
const MAX_PER_HASH = 64;

function hashOf(inputs: readonly Value[]): number {
  let hash = inputs.length;
  for (const { shape } of inputs) {
    for (let axis = 0; axis < shape.length; axis++) hash = Math.imul(hash ^ shape[axis], 0x01000193) >> 1;
  }
  return hash;
}

function takes({ body }: OpOf<'call'>, inputs: readonly Value[]): boolean {
  if (body.parameters.length !== inputs.length) return false;
  for (let i = 0; i < inputs.length; i++) {
    const { dims, dtype } = body.nodes[body.parameters[i]];
    if (dtype !== inputs[i].dtype || !sameShape(dims, inputs[i].dims)) return false;
  }
  return true;
}

/** What `build` makes of values of the types of `inputs`, as the op of a call. `key` names it in errors. */
export function traceCall(
  key: Key,
  inputs: readonly Value[],
  build: (inputs: readonly Value[]) => readonly Value[],
): OpOf<'call'> {
  const parameters = inputs.map((input) => parameter(input));
  const graph = { parameters, outputs: build(parameters) };
  const built = flatten(graph);
  const body = built.nodes.some(({ op }) => op.kind === 'call') ? flatten(inlineCalls(graph)) : built;
  if (
    body.nodes.some(({ op }, position) => op.kind === 'check' || (op.kind === 'parameter' && position >= inputs.length))
  ) {
    invalid('call', `the body of ${keyOf(key)} must use only its inputs, and make no checks`);
  }
  return { kind: 'call', body };
}

/**
 * What `build(inputs)` gives, recorded as one node however many it makes. `build` runs once for each key and set of
 * input types, so `key` must name everything else that it depends on. The compiler inlines calls before all else.
 */
export function call(
  key: Key,
  inputs: readonly Value[],
  build: (inputs: readonly Value[]) => readonly Value[],
): Value[] {
  if (inputs.some(({ symbolic }) => symbolic)) return [...build(inputs)];
  return applyCall(callOf(key, inputs, build), inputs);
}

/** The op that `call` applies. */
export function callOf(
  key: Key,
  inputs: readonly Value[],
  build: (inputs: readonly Value[]) => readonly Value[],
): OpOf<'call'> {
  const known = bodies.obtain(hashOf(inputs), () => []);
  let op = known.find((traced) => sameData(traced.key, key) && takes(traced.op, inputs))?.op;
  if (!op) {
    op = traceCall(key, inputs, build);
    if (known.push({ key: structuredClone(key), op }) > MAX_PER_HASH) known.shift();
  }
  return op;
}

/** The results of a call's body on `inputs`, which have the types of its parameters. */
export function applyCall(op: OpOf<'call'>, inputs: readonly Value[]): Value[] {
  const node = new Value(op, [...inputs], [], 'float32');
  return op.body.outputs.map((position, output) => {
    const { dims, dtype } = op.body.nodes[position];
    return result({ kind: 'pick', output }, [node], dims, dtype);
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
