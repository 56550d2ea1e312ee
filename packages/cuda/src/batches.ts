import { Hazards, inflate, isSealed, type Program } from '@sinter/core';
import { batchCapacity, batchKernel, type Kernel, kernelsFor, workOf } from './kernels/index.js';

/** Fewer independent steps than this are left alone, and so is a step that takes far longer than its launch. */
const LEAST_STEPS = 6;
const MOST_ELEMENTS = 1 << 22;

/** Steps that run as one launch, at the place of the first. The kernel's operands are the program's buffers. */
export interface Batch {
  readonly steps: readonly number[];
  readonly kernel: Kernel;
}

/** The runs of neighbouring fused steps in which none writes what another touches, so that any order serves. */
function independentRuns(program: Program): number[][] {
  const hazards = new Hazards(program);
  const runs: number[][] = [[]];
  for (const [index, step] of program.steps.entries()) {
    const alone = isSealed(step.body.nodes[step.body.outputs[0]].op);
    if (alone || runs[runs.length - 1].some((other) => hazards.between(program.steps[other], step))) runs.push([]);
    if (!alone) runs[runs.length - 1].push(index);
  }
  return runs.filter(({ length }) => length >= LEAST_STEPS);
}

/** Joins many small, alike and independent steps, such as an optimiser's update of each weight, into few launches. */
export function batchesOf(program: Program): Batch[] {
  if (program.steps.length < LEAST_STEPS || !program.policy.fusion) return [];
  return independentRuns(program).flatMap((run) => {
    const alike = new Map<string, { step: number; kernel: Kernel }[]>();
    for (const step of run) {
      const { body, inputs, outputs } = program.steps[step];
      const graph = inflate(body);
      if (workOf(graph) > MOST_ELEMENTS) continue;
      const [general] = kernelsFor(graph, false).kernels;
      const kernel = { ...general, operands: [...inputs, ...outputs] };
      if (!alike.has(kernel.source)) alike.set(kernel.source, []);
      alike.get(kernel.source)?.push({ step, kernel });
    }
    return [...alike.values()].flatMap((members) => {
      const capacity = batchCapacity(members[0].kernel);
      const parts = Array.from({ length: Math.ceil(members.length / capacity) }, (_, i) =>
        members.slice(i * capacity, (i + 1) * capacity),
      );
      return parts
        .filter(({ length }) => length > 1)
        .map((part) => ({
          steps: part.map(({ step }) => step),
          kernel: batchKernel(part.map(({ kernel }) => kernel)),
        }));
    });
  });
}
