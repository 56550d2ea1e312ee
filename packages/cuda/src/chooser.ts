import {
  bucketOf,
  type FlatGraph,
  type Graph,
  inflate,
  isOutOfMemory,
  isProduct,
  keyOf,
  Lru,
  type Program,
  type Step,
} from '@sinter/core';
import type { Candidate, Family, Offer } from './candidates/candidate.js';
import { familiesFor, generatedCandidate, hasRivals } from './candidates/families.js';
import type { DiskCache } from './disk-cache.js';
import { allowedBy, type EngineRule, noEngineError, ruleFor } from './engine-rule.js';
import type { Gpu } from './gpu.js';
import { workOf } from './kernels/index.js';
import { type Tuner, winnerOf } from './tuner.js';

/** A kernel over fewer elements gains nothing from having its sizes compiled in. */
const LEAST_SPECIALISED = 1 << 18;

export interface Chosen {
  readonly candidate: Candidate;
  /** Whether there is nothing better to look for. */
  readonly final: boolean;
}

/** The step with its convolution's batch raised to the end of its bucket, if its buffers have room for that. */
function bucketed({ body, inputs, outputs }: Step, { buffers }: Program): FlatGraph {
  const { op, shape, inputs: operands } = body.nodes[body.outputs[0]];
  if (op.kind !== 'conv') return body;
  const [batch, bucket] = [shape[0], bucketOf(shape[0])];
  const batched = [operands[0], ...(op.epilogue.residual ? operands.slice(-1) : [])];
  const ids = [outputs[0], ...batched.map((position) => inputs[body.parameters.indexOf(position)])];
  if (ids.some((id) => buffers[id].capacity * batch < buffers[id].bytes * bucket)) return body;
  const nodes = body.nodes.map((node, position) =>
    position === body.outputs[0] || batched.includes(position) ? { ...node, shape: node.shape.with(0, bucket) } : node,
  );
  return { ...body, nodes };
}

/** The first offer that builds, in the order of the libraries' heuristics. Those that need a compiler come last. */
function firstGuess(families: readonly Family[]): Candidate | undefined {
  const postponed: Offer[] = [];
  const firstOf = (offers: readonly Offer[]): Candidate | undefined => {
    for (const offer of offers) {
      const candidate = offer.build();
      if (candidate) return candidate;
    }
    return undefined;
  };
  for (const family of families) {
    const offers = family.offers();
    const last = family.name === 'generated';
    const candidate = firstOf(
      last ? [...postponed.splice(0), ...offers] : offers.filter((offer) => !offer.slowToBuild),
    );
    if (candidate) return candidate;
    postponed.push(...offers.filter(({ slowToBuild }) => slowToBuild));
  }
  return firstOf(postponed);
}

const ruleOf = ({ body }: Step, { policy }: Program): EngineRule => ruleFor(body.nodes[body.outputs[0]].op, policy);

/**
 * Picks a candidate for each step, among those that the settings allow: a guess at first, and the tuner's winner, kept on
 * disk, once a program is hot. A deterministic choice depends on the step alone, and never changes.
 */
export class Chooser {
  private readonly known = new Lru<string, Chosen>(4096);

  constructor(
    private readonly gpu: Gpu,
    private readonly tuner: Tuner,
    private readonly disk: DiskCache,
  ) {}

  /** A choice that takes no timing. */
  guess(step: Step, program: Program): Chosen {
    const rule = ruleOf(step, program);
    const key = this.keyFor(rule, step.body);
    const known = this.known.get(key);
    if (known) return known;
    const graph = inflate(step.body);
    if (rule.deterministic) return this.known.set(key, this.settle(graph, rule));
    if (!hasRivals(this.gpuFor(rule), graph)) {
      const final = workOf(graph) < LEAST_SPECIALISED;
      return this.known.set(key, { candidate: generatedCandidate(graph, false), final });
    }
    const recalled = this.recall(key, graph, rule);
    if (recalled) return this.known.set(key, recalled);
    // An engine that was named for one batch may not be on offer for another.
    const body = rule.engine === undefined ? bucketed(step, program) : step.body;
    const chosen = this.known.obtain(body === step.body ? key : this.keyFor(rule, body), () =>
      this.firstAllowed(inflate(body), rule, false),
    );
    return body === step.body ? chosen : { ...chosen, final: false };
  }

  /** The best choice for exactly this step. It is `current` if the GPU has no room to time any. */
  improve(step: Step, current: Chosen, program: Program): Chosen {
    const rule = ruleOf(step, program);
    const key = this.keyFor(rule, step.body);
    const known = this.known.get(key);
    if (known?.final) return known;
    const graph = inflate(step.body);
    if (!rule.timed || !hasRivals(this.gpuFor(rule), graph)) return this.known.set(key, this.settle(graph, rule));
    try {
      const winner = winnerOf(this.tuner.race(graph, allowedBy(rule, this.families(graph, rule, true))));
      if (!winner) return { ...current, final: true };
      this.disk.write(this.diskKey(key), Buffer.from(winner.name));
      return this.known.set(key, { candidate: winner, final: true });
    } catch (error) {
      if (isOutOfMemory(error)) return { ...current, final: true };
      throw error;
    }
  }

  /** cuDNN may be opened after the first choices are made. */
  private keyFor(rule: EngineRule, body: FlatGraph): string {
    return keyOf([{ ...rule, cudnn: rule.cudnn && this.gpu.versions.cudnn }, body]);
  }

  private diskKey(key: string): string {
    return keyOf([this.gpu.info.name, this.gpu.versions, key]);
  }

  private gpuFor({ cudnn }: EngineRule): Gpu {
    return cudnn ? this.gpu : { ...this.gpu, versions: { ...this.gpu.versions, cudnn: undefined } };
  }

  private families(graph: Graph, rule: EngineRule, specialised: boolean): Family[] {
    const named = /^generated (general|specialised)$/i.exec(rule.engine ?? '')?.[1].toLowerCase();
    return familiesFor(this.gpuFor(rule), graph, named ? named === 'specialised' : specialised, rule.workspaceLimit);
  }

  private firstAllowed(graph: Graph, rule: EngineRule, specialised: boolean): Chosen {
    const families = this.families(graph, rule, specialised);
    const candidate = firstGuess(allowedBy(rule, families));
    if (!candidate) throw noEngineError(rule, families);
    return { candidate, final: families.length === 1 && families[0].name !== 'generated' };
  }

  /** The last word on a step that is not timed. */
  private settle(graph: Graph, rule: EngineRule): Chosen {
    const specialised = isProduct(graph.outputs[0].op) || workOf(graph) >= LEAST_SPECIALISED;
    if (hasRivals(this.gpuFor(rule), graph)) return { ...this.firstAllowed(graph, rule, specialised), final: true };
    return { candidate: generatedCandidate(graph, specialised), final: true };
  }

  private recall(key: string, graph: Graph, rule: EngineRule): Chosen | undefined {
    const name = rule.timed ? this.disk.read(this.diskKey(key))?.toString() : undefined;
    if (name === undefined) return undefined;
    const family = allowedBy(rule, this.families(graph, rule, true)).find((each) => name.startsWith(`${each.name} `));
    const offer = family?.offers().find((offer) => offer.name === name);
    const candidate = offer?.build();
    return candidate && { candidate, final: true };
  }
}
