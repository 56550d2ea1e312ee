import {
  type FlatGraph,
  flattenListing,
  type Listing,
  Lru,
  listingOf,
  type Role,
  sameData,
  sameShape,
  type Value,
} from '@sinter/core';
import { currentPolicy } from '../settings.js';
import type { Storage } from '../storage/storage.js';
import type { PlanContext } from './plan.js';
import { GraphFamily, RecordedGraph } from './recorded-graphs.js';

const MAX_GRAPHS = 512;

/** Pending work, straight from `traverse`: each value's `position` is still its place in `order`. */
export interface Work {
  readonly order: readonly Value[];
  readonly leaves: readonly Value[];
  readonly roles: readonly Role[];
  readonly outputs: readonly Value[];
}

interface Entry {
  readonly hash: number;
  readonly graph: FlatGraph;
  readonly recorded: RecordedGraph;
  /** For each place in the work's order, the place in the recorded graph, which lists its parameters first. */
  readonly places: Int32Array;
}

const mix = (hash: number, word: number): number => Math.imul(hash ^ word, 0x01000193) ^ (hash >>> 15);

/** Hashes the structure, the shapes and the slices' starts. The rest is left to `matches`, so nothing is allocated. */
function hashOf({ order, outputs }: Work): number {
  let hash = order.length;
  for (const { op, inputs, dims } of order) {
    if (op.kind === 'slice') for (let i = 0; i < op.starts.length; i++) hash = mix(hash, op.starts[i] as number);
    for (let i = 0; i < inputs.length; i++) hash = mix(hash, inputs[i].position);
    for (let i = 0; i < dims.length; i++) hash = mix(hash, ~(dims[i] as number));
  }
  for (const { position } of outputs) hash = mix(hash, position);
  return hash;
}

function matches({ graph, recorded: { policy }, places }: Entry, work: Work): boolean {
  const { nodes, outputs } = graph;
  if (nodes.length !== work.order.length || !sameData(policy, currentPolicy())) return false;
  let leaf = 0;
  for (let position = 0; position < nodes.length; position++) {
    const [value, node] = [work.order[position], nodes[places[position]]];
    if (value.dtype !== node.dtype || value.inputs.length !== node.inputs.length) return false;
    if (!sameShape(value.dims, node.dims)) return false;
    if (value.op.kind === 'parameter') {
      if (node.op.kind !== 'parameter' || node.op.role !== work.roles[leaf++]) return false;
    } else if (!sameData(value.op, node.op)) {
      return false;
    }
    for (let i = 0; i < node.inputs.length; i++) if (places[value.inputs[i].position] !== node.inputs[i]) return false;
  }
  const sameOutput = (value: Value, i: number): boolean => places[value.position] === outputs[i];
  return outputs.length === work.outputs.length && work.outputs.every(sameOutput);
}

/** Finds pending work among the recent graphs, by its structure, its numbers and the process's settings. */
export class GraphCache {
  private readonly byHash = new Map<number, Entry[]>();
  private readonly recent = new Lru<Entry, Entry>(MAX_GRAPHS, (entry) => this.evict(entry));
  private readonly family: GraphFamily;

  constructor(context: PlanContext) {
    this.family = new GraphFamily(context, 'A graph of lazy ops');
  }

  run(work: Work, inputs: readonly Storage[]): Storage[] {
    const hash = hashOf(work);
    const known = this.byHash.get(hash)?.find((entry) => matches(entry, work));
    if (!known) return this.runNew(work, hash, inputs);
    this.recent.get(known);
    return known.recorded.run(inputs);
  }

  private runNew({ order, leaves, roles, outputs }: Work, hash: number, inputs: readonly Storage[]): Storage[] {
    const list = (): Listing => listingOf({ parameters: leaves, outputs }, roles, order);
    const recorded = new RecordedGraph(this.family, list(), currentPolicy());
    const results = recorded.run(inputs);
    // Keeping the graph of every passing shape would only give the garbage collector work.
    if (recorded.isPassing) return results;
    const graph = flattenListing(list());
    const entry = { hash, graph, recorded, places: Int32Array.from(order, ({ position }) => position) };
    this.byHash.set(hash, [entry, ...(this.byHash.get(hash) ?? [])]);
    this.recent.set(entry, entry);
    return results;
  }

  private evict(entry: Entry): void {
    const { hash } = entry;
    const others = this.byHash.get(hash)?.filter((known) => known !== entry) ?? [];
    if (others.length > 0) this.byHash.set(hash, others);
    else this.byHash.delete(hash);
  }
}
