// One set of generated kernels for a range of lengths. Whatever the kernel writer assumes of a size is a bound on it, or
// a factor of it. A bound that holds at both ends of a progression holds between them, and a factor of two neighbours
// is one of all. So a source that was written alike at the places 0, 1 and the last is right at every place.

import { type ExecutableRange, Lru, numbersAt, type Program, sameData } from '@sinter/core';
import type { Launch } from '@sinter/native';
import { CudaExecutable, type Workshop } from './executable.js';

/** The launch at each place, if these three are one kernel whose sizes are in progression. */
function progressionOf([first, second, end]: readonly Launch[], last: number): ((place: number) => Launch) | undefined {
  const isAlike = ({ task, slots }: Launch): boolean => task === end.task && sameData(slots, end.slots);
  const [from, next, grid] = [first.grid, second.grid, end.grid];
  if (!from || !next || !grid || !isAlike(first) || !isAlike(second)) return undefined;
  const sizesAt = (place: number) => numbersAt(from.sizes, next.sizes, place) as number[];
  const isEven = from.blocks + last * (next.blocks - from.blocks) === grid.blocks;
  if (!sameData(sizesAt(last), grid.sizes) || !(isEven || grid.guarded)) return undefined;
  // The work is a product of growing sizes, so it never lies above the line between its ends. Spare blocks do nothing.
  const blocksAt = (place: number): number => from.blocks + Math.ceil((place * (grid.blocks - from.blocks)) / last);
  return (place) => ({ ...end, grid: { ...grid, sizes: sizesAt(place), blocks: blocksAt(place) } });
}

/** As `Device.loadRange`. Every place runs in the last one's arena. */
export function loadRange(workshop: Workshop, programs: readonly Program[], last: number): ExecutableRange | undefined {
  // Loading compiles the kernels, which would be in vain for a guess whose sources differ.
  const sources = programs.map((program) =>
    program.steps.map((step) => workshop.chooser.guess(step, program).candidate.kernels.map(({ source }) => source)),
  );
  if (!sources.every((each) => sameData(each, sources[0]))) return undefined;
  const executables = programs.map((program) => new CudaExecutable(workshop, program));
  const lists = executables.map(({ launches }) => launches);
  const end = executables[2];
  if (lists.some(({ length }) => length !== lists[0].length)) return undefined;
  const progressions = lists[0].map((_, i) =>
    progressionOf(
      lists.map((list) => list[i]),
      last,
    ),
  );
  if (!progressions.every((progression) => progression !== undefined)) return undefined;
  const latest = new Lru<number, Launch[]>(1);
  return {
    run(place, inputs, outputs) {
      const launches = latest.obtain(place, () => progressions.map((at) => at(place)));
      workshop.pool.budget.insisting(() => end.runAs(launches, inputs, outputs));
    },
    dispose: () => end.dispose(),
  };
}
