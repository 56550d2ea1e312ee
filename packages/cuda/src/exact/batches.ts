import {
  type Coroutine,
  type GeneralProgram,
  Hazards,
  inflate,
  isSealed,
  keyOf,
  type Program,
  type Step,
} from '@sinter/core';
import type { Candidate } from '../candidates/candidate.js';
import { generatedCandidate } from '../candidates/generated.js';
import { batchCapacity, batchKernel, type Kernel, workOf } from '../kernels/index.js';

/** Fewer independent steps than this are left alone, and so is a step that takes far longer than its launch. */
const MIN_STEPS = 6;
const MAX_ELEMENTS = 1 << 22;

/** Steps that run as one launch, at the place of the first. The kernel's operands are the program's buffers. */
export interface Batch {
  readonly steps: readonly number[];
  readonly kernel: Kernel;
  /** What runs each of the steps by itself. */
  readonly members: readonly Candidate[];
}

const isBatchable = ({ body }: Step): boolean => !body.nodes.some(({ op }) => isSealed(op) || op.kind === 'matvec');

/** The runs of neighbouring fused steps in which none writes what another touches, so that any order serves. */
function* independentRuns(program: Program): Coroutine<number[][]> {
  const hazards = new Hazards(program);
  const runs: number[][] = [[]];
  for (const [index, step] of program.steps.entries()) {
    const alone = !isBatchable(step);
    if (alone || runs[runs.length - 1].some((other) => hazards.between(program.steps[other], step))) runs.push([]);
    if (!alone) runs[runs.length - 1].push(index);
    yield;
  }
  return runs.filter(({ length }) => length >= MIN_STEPS);
}

/** Joins many small, alike and independent steps, such as an optimiser's update of each weight, into few launches. */
export function* batchesOf(program: Program): Coroutine<Batch[]> {
  if (program.steps.length < MIN_STEPS || !program.policy.fusion) return [];
  return yield* batchesWithin(program.steps, yield* independentRuns(program));
}

/** As `batchesOf`, for the last steps of a general program that only write its outputs, as appends to a cache do. */
export function* lastBatchesOf({ steps, inputCount, outerBytes, updates, policy }: GeneralProgram): Coroutine<Batch[]> {
  const read = new Set([...steps.flatMap(({ inputs }) => inputs), ...updates.map(({ output }) => inputCount + output)]);
  const isLeaf = (step: Step): boolean =>
    isBatchable(step) && step.outputs.every((id) => id < outerBytes.length && !read.has(id));
  const run = [...steps.keys()].slice(steps.findLastIndex((step) => !isLeaf(step)) + 1);
  return run.length < MIN_STEPS || !policy.fusion ? [] : yield* batchesWithin(steps, [run]);
}

function* batchesWithin(steps: readonly Step[], runs: readonly (readonly number[])[]): Coroutine<Batch[]> {
  const batches: Batch[] = [];
  const written = new Map<string, Candidate>();
  for (const run of runs) {
    const alike = new Map<string, { step: number; kernel: Kernel; candidate: Candidate }[]>();
    for (const step of run) {
      const { body, inputs, outputs } = steps[step];
      const graph = inflate(body);
      if (workOf(graph) > MAX_ELEMENTS) continue;
      const key = keyOf(body);
      const candidate = written.get(key) ?? generatedCandidate(graph, false);
      written.set(key, candidate);
      const kernel = { ...candidate.kernels[0], operands: [...inputs, ...outputs] };
      if (!alike.has(kernel.source)) alike.set(kernel.source, []);
      alike.get(kernel.source)?.push({ step, kernel, candidate });
      yield;
    }
    for (const members of alike.values()) {
      const capacity = batchCapacity(members[0].kernel);
      for (let start = 0; start + 1 < members.length; start += capacity) {
        const part = members.slice(start, start + capacity);
        if (part.length === 1) continue;
        batches.push({
          steps: part.map(({ step }) => step),
          kernel: batchKernel(part.map(({ kernel }) => kernel)),
          members: part.map(({ candidate }) => candidate),
        });
        yield;
      }
    }
  }
  return batches;
}
