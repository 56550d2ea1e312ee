import type { Program } from '@sinter/core';

/** A smaller buffer is wholly in the GPU's cache after it is written. */
const MIN_BYTES = 8 << 20;

/**
 * Which steps go through their elements from the last to the first. A step starts at the end where the last one to
 * touch its large input stopped, because that end is still in the cache. A library's kernels go forwards.
 */
export function backwardSteps({ buffers, steps }: Program, canTurn: (step: number) => boolean): boolean[] {
  const touched = new Map<number, number>();
  const backwards: boolean[] = [];
  for (const [index, { inputs, outputs }] of steps.entries()) {
    const large = inputs.filter((id) => buffers[id].bytes >= MIN_BYTES);
    const latest = Math.max(-1, ...large.map((id) => touched.get(id) ?? -1));
    backwards.push(latest >= 0 && canTurn(index) && !backwards[latest]);
    for (const id of [...inputs, ...outputs]) touched.set(id, index);
  }
  return backwards;
}
