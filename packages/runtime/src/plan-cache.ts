import { extract, Lru, type Policy, parameter, type Role, sameData, sameShape, type Value } from '@sinter/core';
import { Plan, type PlanContext } from './plan.js';
import { currentPolicy } from './settings.js';

const MOST_PLANS = 512;

/** Pending work, straight from `traverse`: each value's `position` is still its place in `order`. */
export interface Work {
  readonly order: readonly Value[];
  readonly leaves: readonly Value[];
  readonly roles: readonly Role[];
  readonly outputs: readonly Value[];
  readonly precision?: string;
}

interface Entry {
  readonly plan: Plan;
  readonly policy: Policy;
  /** For each place in the work's order, the place in the plan's graph, which lists its parameters first. */
  readonly places: Int32Array;
}

const mix = (hash: number, word: number): number => Math.imul(hash ^ word, 0x01000193) ^ (hash >>> 15);

/** Hashes the structure and the shapes. Attributes are left to `matches`, so nothing is allocated for a value. */
function hashOf({ order, outputs }: Work): number {
  let hash = order.length;
  for (const { inputs, shape } of order) {
    for (let i = 0; i < inputs.length; i++) hash = mix(hash, inputs[i].position);
    for (let i = 0; i < shape.length; i++) hash = mix(hash, ~shape[i]);
  }
  for (const { position } of outputs) hash = mix(hash, position);
  return hash;
}

function matches({ plan, policy, places }: Entry, work: Work): boolean {
  const { nodes, outputs } = plan.graph;
  if (nodes.length !== work.order.length || !sameData(policy, currentPolicy())) return false;
  let leaf = 0;
  for (let position = 0; position < nodes.length; position++) {
    const [value, node] = [work.order[position], nodes[places[position]]];
    if (value.dtype !== node.dtype || value.inputs.length !== node.inputs.length) return false;
    if (!sameShape(value.shape, node.shape)) return false;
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

/** Finds the plan for pending work by its structure and the process's settings. */
export class PlanCache {
  private readonly byHash = new Map<number, Entry[]>();
  private readonly recent = new Lru<Entry, () => void>(MOST_PLANS, (evict) => evict());

  constructor(private readonly context: PlanContext) {}

  planFor(work: Work): Plan {
    const hash = hashOf(work);
    const entry = this.byHash.get(hash)?.find((known) => matches(known, work)) ?? this.compile(hash, work);
    this.recent.obtain(entry, () => () => this.evict(hash, entry));
    return entry.plan;
  }

  private compile(hash: number, { order, leaves, roles, outputs }: Work): Entry {
    const policy = currentPolicy();
    let [leaf, other] = [0, leaves.length];
    const places = Int32Array.from(order, ({ op }) => (op.kind === 'parameter' ? leaf++ : other++));
    const graph = extract(leaves, outputs, (value, index) => parameter(value, roles[index]));
    const entry = { plan: new Plan(this.context, graph, policy), policy, places };
    this.byHash.set(hash, [entry, ...(this.byHash.get(hash) ?? [])]);
    return entry;
  }

  private evict(hash: number, entry: Entry): void {
    const others = this.byHash.get(hash)?.filter((known) => known !== entry) ?? [];
    if (others.length > 0) this.byHash.set(hash, others);
    else this.byHash.delete(hash);
    entry.plan.dispose();
  }
}
