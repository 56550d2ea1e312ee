import { inflate, isSealed, type Program } from '@sinter/core';
import { batchCapacity, batchKernel, type Kernel, kernelsFor, workOf } from './kernels/index.js';

/** Fewer independent steps than this are left alone, and so is a step that takes far longer than its launch. */
const LEAST_STEPS = 6;
const MOST_ELEMENTS = 1 << 22;

/** Steps that run as one launch, at the place of the first. The kernel's operands are the program's buffers. */
export interface Batch {
  readonly steps: readonly number[];
  readonly kernel: Kernel;
}

function overlap({ buffers }: Program, a: number, b: number): boolean {
  const [first, second] = [buffers[a], buffers[b]];
  if (first.place.kind !== 'arena' || second.place.kind !== 'arena') return a === b;
  const distance = second.place.offset - first.place.offset;
  return distance < first.capacity && -distance < second.capacity;
}

/** The runs of neighbouring fused steps in which none writes what another touches, so that any order serves. */
function independentRuns(program: Program): number[][] {
  const runs: number[][] = [[]];
  let [read, written]: number[][] = [[], []];
  const meets = (ids: readonly number[], others: readonly number[]): boolean =>
    ids.some((id) => others.some((other) => overlap(program, id, other)));
  for (const [index, { body, inputs, outputs }] of program.steps.entries()) {
    const alone = isSealed(body.nodes[body.outputs[0]].op);
    if (alone || meets([...inputs, ...outputs], written) || meets(outputs, read)) {
      runs.push([]);
      [read, written] = [[], []];
    }
    if (alone) continue;
    runs[runs.length - 1].push(index);
    read.push(...inputs.filter((id) => program.buffers[id].place.kind !== 'input'));
    written.push(...outputs);
  }
  return runs.filter(({ length }) => length >= LEAST_STEPS);
}

/** Joins many small, alike and independent steps, such as an optimiser's update of each weight, into few launches. */
export function batchesOf(program: Program): Batch[] {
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
