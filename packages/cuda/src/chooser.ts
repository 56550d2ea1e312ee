import { bucketOf, type FlatGraph, inflate, keyOf, Lru, type Program, SinterError, type Step } from '@sinter/core';
import type { Candidate, Family, Offer } from './candidates/candidate.js';
import { familiesFor, generatedCandidate, hasRivals } from './candidates/families.js';
import type { DiskCache } from './disk-cache.js';
import type { Gpu } from './gpu.js';
import { workOf } from './kernels/index.js';
import type { Tuner } from './tuner.js';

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
function firstGuess(families: readonly Family[]): Candidate {
  const postponed: Offer[] = [];
  for (const family of families) {
    const offers = family.offers();
    const quick = offers.filter(({ slowToBuild }) => !slowToBuild);
    for (const offer of family.name === 'generated' ? [...postponed, ...offers] : quick) {
      const candidate = offer.build();
      if (candidate) return candidate;
    }
    postponed.push(...offers.filter(({ slowToBuild }) => slowToBuild));
  }
  throw new SinterError('UNSUPPORTED', 'no candidate can run this step');
}

/** Picks a candidate for each step: a guess at first, and the tuner's winner, kept on disk, once a program is hot. */
export class Chooser {
  private readonly known = new Lru<string, Chosen>(4096);

  constructor(
    private readonly gpu: Gpu,
    private readonly tuner: Tuner,
    private readonly disk: DiskCache,
  ) {}

  /** A choice that takes no timing. */
  guess(step: Step, program: Program): Chosen {
    const key = keyOf(step.body);
    const known = this.known.get(key) ?? this.recall(key, step.body);
    if (known) return this.known.set(key, known);
    const body = bucketed(step, program);
    const chosen = this.known.obtain(keyOf(body), () => {
      const graph = inflate(body);
      if (hasRivals(this.gpu, graph)) {
        const families = familiesFor(this.gpu, graph, false);
        return { candidate: firstGuess(families), final: families.length === 1 && families[0].name !== 'generated' };
      }
      return { candidate: generatedCandidate(graph, false), final: workOf(graph) < LEAST_SPECIALISED };
    });
    return body === step.body ? chosen : { ...chosen, final: false };
  }

  /** The best choice for exactly this step. It is `current` if the GPU has no room to time any. */
  improve({ body }: Step, current: Chosen): Chosen {
    const key = keyOf(body);
    const known = this.known.get(key);
    if (known?.final) return known;
    const graph = inflate(body);
    if (!hasRivals(this.gpu, graph))
      return this.known.set(key, { candidate: generatedCandidate(graph, true), final: true });
    try {
      const [winner] = this.tuner.race(graph, familiesFor(this.gpu, graph, true));
      if (!winner) return { ...current, final: true };
      this.disk.write(this.diskKey(key), Buffer.from(winner.candidate.name));
      return this.known.set(key, { candidate: winner.candidate, final: true });
    } catch (error) {
      if (error instanceof SinterError && error.code === 'OUT_OF_MEMORY') return { ...current, final: true };
      throw error;
    }
  }

  private diskKey(key: string): string {
    return keyOf([this.gpu.info.name, this.gpu.versions, key]);
  }

  private recall(key: string, body: FlatGraph): Chosen | undefined {
    const graph = inflate(body);
    const name = hasRivals(this.gpu, graph) ? this.disk.read(this.diskKey(key))?.toString() : undefined;
    if (name === undefined) return undefined;
    const family = familiesFor(this.gpu, graph, true).find((family) => name.startsWith(`${family.name} `));
    const offer = family?.offers().find((offer) => offer.name === name);
    const candidate = offer?.build();
    return candidate && { candidate, final: true };
  }
}
