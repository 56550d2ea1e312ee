// Candidates that run a step as several smaller ones, whose results pass through the scratch.

import {
  alignUp,
  behindReshapes,
  byteLengthOf,
  bytesPer,
  compileGraph,
  complete,
  contractionIn,
  dim,
  extract,
  extractContraction,
  type Graph,
  inflate,
  inOrder,
  parameter,
  type Target,
  type Value,
} from '@sinter/core';
import { type Kernel, kernelsFor, reversed } from '../kernels/index.js';
import type { Candidate, CandidateSpec, Family } from './candidate.js';

/** Some bytes into one of a step's operands. */
export type Place = readonly [operand: number, offset: number];

const offsetsIn = (places: readonly Place[], operands: readonly number[], offsets: readonly number[] = []): number[] =>
  operands.map((operand, i) => places[operand][1] + (offsets[i] ?? 0));

/** A kernel whose operands are positions among `places`. */
function movedTo(places: readonly Place[], kernel: Kernel): Kernel {
  const operands = kernel.operands.map((operand) => places[operand][0]);
  return { ...kernel, operands, offsets: offsetsIn(places, kernel.operands, kernel.offsets) };
}

/** A smaller result is wholly in the GPU's cache, whichever end its reader starts at. */
const MIN_REVERSED = 8 << 20;

/** The part of a contraction's step that an engine runs, and generated kernels for the rest. */
export class Stages {
  /** The body of the engine's part. */
  readonly inner: Graph;
  /** Those of the inner step's operands, scratch included. */
  private readonly places: Place[];
  private readonly before: Kernel[] = [];
  private readonly after: Kernel[] = [];
  private staged = 0;

  /** The engine reads its operands from memory. It writes the contraction, or the step's result if it `finishes`. */
  constructor(
    private readonly body: Graph,
    finishes: boolean,
    private readonly specialised: boolean,
  ) {
    const { parameters, outputs } = body;
    const [contraction, [result], output] = [contractionIn(body) as Value, outputs, parameters.length];
    const known = new Map<Value, Place>(parameters.map((value, i) => [value, [i, 0]]));
    for (const operand of contraction.inputs.map(behindReshapes)) {
      if (!known.has(operand)) this.before.push(...this.kernelsOf(operand, this.reserve(operand), known));
    }
    const last = finishes ? result : contraction;
    const { body: inner, inputs } = extractContraction(contraction, last, (value) => known.has(value));
    const isInPlace = bytesPer(last.dtype) === bytesPer(result.dtype);
    const place: Place = isInPlace ? [output, 0] : this.reserve(last);
    this.inner = inner;
    this.places = [...inputs.map((input) => known.get(input) as Place), place, [output + 1, this.staged]];
    if (last === result) return;
    const finishing = this.kernelsOf(result, [output, 0], known.set(last, place));
    this.after.push(...(byteLengthOf(last) < MIN_REVERSED ? finishing : finishing.map(reversed)));
  }

  /** A family for the inner step, as one for the whole. */
  around(family: Family): Family {
    if (this.before.length + this.after.length === 0) return family;
    const whole = (candidate: Candidate): Candidate => this.whole(candidate);
    const specOf = (spec: CandidateSpec): CandidateSpec => ({
      ...spec,
      *build() {
        const candidate = yield* spec.build();
        return candidate && whole(candidate);
      },
    });
    return {
      ...family,
      *specs() {
        return (yield* family.specs()).map(specOf);
      },
    };
  }

  private whole({ call, callAt = 0, kernels, scratch, ...rest }: Candidate): Candidate {
    const { places, before, after, staged } = this;
    return {
      ...rest,
      call: call && {
        ...call,
        slots: call.slots.map((slot) => places[slot][0]),
        offsets: offsetsIn(places, call.slots, call.offsets),
      },
      callAt: before.length + callAt,
      kernels: [...before, ...kernels.map((kernel) => movedTo(places, kernel)), ...after],
      scratch: staged + scratch,
      staged,
    };
  }

  private reserve(value: Value): Place {
    const place: Place = [this.body.parameters.length + 1, this.staged];
    this.staged += alignUp(byteLengthOf(value));
    return place;
  }

  /** Kernels that compute `value` into `place` from what is `known`, which it then joins. */
  private kernelsOf(value: Value, place: Place, known: Map<Value, Place>): Kernel[] {
    const inputs = inOrder([value], (other) => known.has(other)).filter((other) => known.has(other));
    const { kernels } = kernelsFor(
      extract(inputs, [value], (input) => parameter(input)),
      this.specialised,
    );
    const places = [...inputs.map((input) => known.get(input) as Place), place];
    known.set(value, place);
    return kernels.map((kernel) => movedTo(places, kernel));
  }
}

/**
 * Kernels for any graph with one output, which is compiled as a program of its own. `places` has one for each parameter and
 * then the output's. `scratch` is where the rest goes, and `bytes` how much that is.
 */
export function programKernels(
  graph: Graph,
  target: Target,
  specialised: boolean,
  places: readonly Place[],
  [scratch, start]: Place,
): { kernels: Kernel[]; bytes: number } {
  const { program, inputs } = complete(compileGraph(graph, 'tf32', { ...target, streams: 1 })).main;
  const outer = [...inputs.map((index) => places[index]), places[graph.parameters.length]];
  const placeOf = (id: number): Place => {
    const { place } = program.buffers[id];
    return place.kind === 'arena' ? [scratch, start + place.offset] : outer[id];
  };
  const arena = alignUp(program.arenaBytes);
  let bytes = arena;
  const kernels = program.steps.flatMap((step) => {
    const own = kernelsFor(inflate(step.body), specialised);
    bytes = Math.max(bytes, arena + dim.pin(own.scratch));
    const moved: Place[] = [...[...step.inputs, ...step.outputs].map(placeOf), [scratch, start + arena]];
    return own.kernels.map((kernel) => movedTo(moved, kernel));
  });
  return { kernels, bytes };
}
