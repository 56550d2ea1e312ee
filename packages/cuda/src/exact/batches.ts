import { type Coroutine, inflate, keyOf, type Step } from '@sinter/core';
import type { Candidate } from '../candidates/candidate.js';
import { generatedCandidate } from '../candidates/generated.js';
import { batchCapacity, batchKernel, type Kernel, workOf } from '../kernels/index.js';

/** A larger step takes far longer than its launch. */
const MAX_ELEMENTS = 1 << 22;

/** Steps that run as one launch, at the place of the first. The kernel's operands are the program's buffers. */
export interface Batch {
  readonly steps: readonly number[];
  readonly kernel: Kernel;
  /** What runs each of the steps by itself. */
  readonly members: readonly Candidate[];
}

/** Gives the small steps within each of `runs`, which are independent, one launch for each kernel that they share. */
export function* batchesOf(steps: readonly Step[], runs: readonly (readonly number[])[]): Coroutine<Batch[]> {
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
