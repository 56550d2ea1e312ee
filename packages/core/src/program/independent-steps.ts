// Horizontal fusion: the steps that a device may run in any order, and so in one launch.

import type { Coroutine } from '../coroutine.js';
import { isSealed } from '../passes/fuse.js';
import type { Program, Step } from './format.js';
import type { GeneralProgram } from './general.js';
import { Hazards } from './hazards.js';

/** Fewer independent steps than this are left alone. */
const MIN_STEPS = 6;

const isFused = ({ body }: Step): boolean => !body.nodes.some(({ op }) => isSealed(op) || op.kind === 'matvec');

/** The runs of neighbouring fused steps in which none writes what another touches, such as an optimiser's updates. */
export function* independentRuns(program: Program): Coroutine<number[][]> {
  if (program.steps.length < MIN_STEPS || !program.policy.fusion) return [];
  const hazards = new Hazards(program);
  const runs: number[][] = [[]];
  for (const [index, step] of program.steps.entries()) {
    const alone = !isFused(step);
    if (alone || runs[runs.length - 1].some((other) => hazards.between(program.steps[other], step))) runs.push([]);
    if (!alone) runs[runs.length - 1].push(index);
    yield;
  }
  return runs.filter(({ length }) => length >= MIN_STEPS);
}

/** Likewise for a general program: its last steps, if they only write its outputs, as appends to a cache do. */
export function lastIndependentRuns({ steps, inputCount, outerBytes, updates, policy }: GeneralProgram): number[][] {
  const read = new Set([...steps.flatMap(({ inputs }) => inputs), ...updates.map(({ output }) => inputCount + output)]);
  const isLeaf = (step: Step): boolean =>
    isFused(step) && step.outputs.every((id) => id < outerBytes.length && !read.has(id));
  const run = [...steps.keys()].slice(steps.findLastIndex((step) => !isLeaf(step)) + 1);
  return run.length < MIN_STEPS || !policy.fusion ? [] : [run];
}
