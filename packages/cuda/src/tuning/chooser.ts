import {
  bucketOf,
  type Coroutine,
  contractionIn,
  dim,
  type FlatGraph,
  type Graph,
  inflate,
  keyOf,
  Lru,
  leadingNodeOf,
  type Program,
  SharedWork,
  type Step,
  together,
  traverse,
} from '@sinter/core';
import type { DiskCache } from '../caches/disk-cache.js';
import type { KernelCache } from '../caches/kernel-cache.js';
import type { Candidate, CandidateSpec, Family } from '../candidates/candidate.js';
import { withExclusions } from '../candidates/exclusions.js';
import { familiesFor, hasCandidates } from '../candidates/families.js';
import { generatedCandidate } from '../candidates/generated.js';
import { type Gpu, usesCudnn } from '../gpu.js';
import { workOf } from '../kernels/index.js';
import { forStep } from '../step-errors.js';
import { allowedBy, type EngineRule, noEngineError, ruleFor } from './engine-rule.js';
import { type Trial, type Tuner, winnerOf } from './tuner.js';

/** A kernel over fewer elements gains nothing from having its sizes compiled in. */
const MIN_SPECIALISED = 1 << 18;
/** A reduction gains sooner, since its loops unroll. So does attention, whose first kernel has small tiles. */
const MIN_SPECIALISED_REDUCTION = 1 << 14;

const gainsBySizes = (graph: Graph): boolean =>
  workOf(graph) >=
  (traverse(graph.outputs).some(({ op }) => op.kind === 'reduce' || op.kind === 'attend')
    ? MIN_SPECIALISED_REDUCTION
    : MIN_SPECIALISED);

export interface Chosen {
  readonly candidate: Candidate;
  /** Whether there is nothing better to look for. */
  readonly final: boolean;
}

/** The step with its convolution's batch raised to the end of its bucket, if its buffers have room for that. */
function bucketed({ body, inputs, outputs }: Step, { buffers }: Program): FlatGraph {
  const { op, dims, inputs: operands } = body.nodes[body.outputs[0]];
  if (op.kind !== 'conv' || !body.parameters.includes(operands[0])) return body;
  const [batch, bucket] = [dim.pin(dims[0]), bucketOf(dim.pin(dims[0]))];
  const batched = [operands[0], ...(op.epilogue.residual ? operands.slice(-1) : [])];
  const ids = [outputs[0], ...batched.map((position) => inputs[body.parameters.indexOf(position)])];
  if (ids.some((id) => buffers[id].capacity * batch < buffers[id].bytes * bucket)) return body;
  const nodes = body.nodes.map((node, position) =>
    position === body.outputs[0] || batched.includes(position) ? { ...node, dims: node.dims.with(0, bucket) } : node,
  );
  return { ...body, nodes };
}

function* firstOf(specs: readonly CandidateSpec[]): Coroutine<Candidate | undefined> {
  for (const spec of specs) {
    const candidate = yield* spec.build();
    if (candidate) return candidate;
  }
  return undefined;
}

/** The first spec that builds, in the order of the libraries' heuristics. Those that need a compiler come last. */
function* firstGuess(families: readonly Family[]): Coroutine<Candidate | undefined> {
  const postponed: CandidateSpec[] = [];
  for (const family of families) {
    const specs = yield* family.specs();
    const last = family.name === 'generated';
    const candidate = yield* firstOf(
      last ? [...postponed.splice(0), ...specs] : specs.filter((spec) => !spec.slowToBuild),
    );
    if (candidate) return candidate;
    postponed.push(...specs.filter(({ slowToBuild }) => slowToBuild));
  }
  return yield* firstOf(postponed);
}

const ruleOf = ({ body }: Step, { policy }: Program): EngineRule => ruleFor(leadingNodeOf(body).op, policy);

/**
 * Picks a candidate for each step, among those that the settings allow: a guess at first, and the tuner's winner, kept on
 * disk, once a program is hot. A deterministic choice depends on the step alone, and never changes.
 */
export class Chooser {
  private readonly known = new Lru<string, Chosen>(4096);
  private readonly choosing = new SharedWork<string, Chosen>();
  private readonly recalling = new SharedWork<string, Chosen | undefined>();
  private readonly preparing = new SharedWork<string, Chosen | Trial>();
  private readonly timing = new SharedWork<string, Chosen | undefined>();

  constructor(
    private readonly gpu: Gpu,
    private readonly kernels: KernelCache,
    private readonly tuner: Tuner,
    private readonly disk: DiskCache,
  ) {}

  /** A choice that takes no timing. */
  *guess(step: Step, program: Program): Coroutine<Chosen> {
    const rule = ruleOf(step, program);
    const key = this.keyFor(rule, step.body);
    const known = this.known.get(key);
    if (known) return known;
    const graph = inflate(step.body);
    if (rule.deterministic) return yield* this.obtain(key, this.settle(graph, rule));
    if (!hasCandidates(this.gpuFor(rule), graph)) {
      const final = !gainsBySizes(graph);
      return this.known.set(key, { candidate: generatedCandidate(graph, false), final });
    }
    const recalled = yield* this.recalling.obtain(key, () => this.recall(key, graph, rule));
    if (recalled) return recalled;
    // An engine that was named for one batch may not be available for another.
    const body = rule.engine === undefined ? bucketed(step, program) : step.body;
    if (body === step.body) return yield* this.obtain(key, this.firstAllowed(graph, rule, false));
    const chosen = yield* this.obtain(this.keyFor(rule, body), this.firstAllowed(inflate(body), rule, false));
    return { ...chosen, final: false };
  }

  /**
   * The best choice for exactly each step, with its kernels prepared. A step keeps its `current` one if the GPU has no
   * room to time any within `maxBytes`. All are built before any is timed, so that loading kernels skews no timing.
   */
  *improve(program: Program, current: readonly Chosen[], maxBytes: number): Coroutine<Chosen[]> {
    const keys: (string | undefined)[] = [];
    const firsts = new Map<string, Step>();
    for (const [i, step] of program.steps.entries()) {
      const key = current[i].final ? undefined : this.keyFor(ruleOf(step, program), step.body);
      if (key !== undefined && !firsts.has(key)) firsts.set(key, step);
      keys.push(key);
      yield;
    }
    const distinct = [...firsts];
    const prepared = yield* together(
      distinct.map(([key, step]) =>
        forStep(
          step,
          this.preparing.obtain(key, () => this.prepare(key, step, program)),
        ),
      ),
    );
    const best = new Map<string | undefined, Chosen | undefined>();
    for (const [i, [key, step]] of distinct.entries()) {
      const ready = prepared[i];
      if ('final' in ready) best.set(key, ready);
      else
        best.set(
          key,
          yield* forStep(
            step,
            this.timing.obtain(key, () => this.time(key, ready, maxBytes)),
          ),
        );
    }
    return current.map((chosen, i) => best.get(keys[i]) ?? { ...chosen, final: true });
  }

  /** The last word on a step, or else the candidates to time. */
  private *prepare(key: string, step: Step, program: Program): Coroutine<Chosen | Trial> {
    const known = this.known.get(key);
    if (known?.final) return known;
    const [rule, graph] = [ruleOf(step, program), inflate(step.body)];
    if (rule.timed && hasCandidates(this.gpuFor(rule), graph)) {
      return yield* this.tuner.prepare(graph, allowedBy(rule, this.families(graph, rule, true)));
    }
    const settled = this.known.set(key, yield* this.settle(graph, rule));
    yield* this.kernels.prepare(settled.candidate.kernels);
    return settled;
  }

  private *time(key: string, trial: Trial, maxBytes: number): Coroutine<Chosen | undefined> {
    const known = this.known.get(key);
    if (known?.final) return known;
    const winner = winnerOf(yield* this.tuner.rank(trial, maxBytes));
    if (!winner) return undefined;
    yield* this.disk.write(this.diskKey(key), Buffer.from(winner.name));
    return this.known.set(key, { candidate: winner, final: true });
  }

  /** The known choice, or else that of `choose`, which runs once for all who ask meanwhile. */
  private *obtain(key: string, choose: Coroutine<Chosen>): Coroutine<Chosen> {
    const chosen = this.known.get(key) ?? (yield* this.choosing.obtain(key, () => choose));
    return this.known.obtain(key, () => chosen);
  }

  /** cuDNN may be opened after the first choices are made, and any engine may be left out. */
  private keyFor(rule: EngineRule, body: FlatGraph): string {
    return keyOf([{ ...rule, cudnn: rule.cudnn && this.gpu.versions.cudnn }, [...this.gpu.leftOut].sort(), body]);
  }

  private diskKey(key: string): string {
    return keyOf([this.gpu.info.name, this.gpu.versions, key]);
  }

  private gpuFor({ cudnn }: EngineRule): Gpu {
    return cudnn && usesCudnn(this.gpu)
      ? this.gpu
      : { ...this.gpu, versions: { ...this.gpu.versions, cudnn: undefined } };
  }

  private families(graph: Graph, rule: EngineRule, specialised: boolean): Family[] {
    const named = /^generated (general|specialised)$/i.exec(rule.engine ?? '')?.[1].toLowerCase();
    const gpu = this.gpuFor(rule);
    return withExclusions(
      gpu,
      familiesFor(gpu, graph, named ? named === 'specialised' : specialised, rule.workspaceLimit),
    );
  }

  private *firstAllowed(graph: Graph, rule: EngineRule, specialised: boolean): Coroutine<Chosen> {
    const families = this.families(graph, rule, specialised);
    const candidate = yield* firstGuess(allowedBy(rule, families));
    if (!candidate) throw yield* noEngineError(rule, families);
    return { candidate, final: families.length === 1 && families[0].name !== 'generated' };
  }

  /** The last word on a step that is not timed. */
  private *settle(graph: Graph, rule: EngineRule): Coroutine<Chosen> {
    const specialised = contractionIn(graph) !== undefined || gainsBySizes(graph);
    if (hasCandidates(this.gpuFor(rule), graph))
      return { ...(yield* this.firstAllowed(graph, rule, specialised)), final: true };
    return { candidate: generatedCandidate(graph, specialised), final: true };
  }

  private *recall(key: string, graph: Graph, rule: EngineRule): Coroutine<Chosen | undefined> {
    const name = rule.timed ? (yield* this.disk.read(this.diskKey(key)))?.toString() : undefined;
    if (name === undefined) return undefined;
    for (const family of allowedBy(rule, this.families(graph, rule, true))) {
      const specs = name.startsWith(`${family.name} `) ? yield* family.specs() : [];
      const candidate = yield* firstOf(specs.filter((spec) => spec.name === name));
      if (candidate) return this.known.set(key, { candidate, final: true });
    }
    return undefined;
  }
}
