import type { Case } from '../cases/case.js';
import type { Bound } from '../figure.js';
import { cpuProfilesOf } from '../new-process.js';
import { GOALS, newOverStill, programs, stallAfterwards } from './figures.js';
import type { LoopWork } from './job.js';
import { withEmptyCaches } from './launch.js';
import { jobOf, measurementOf } from './measurement.js';

const STEPS = 200;

interface Row extends LoopWork {
  readonly frontend: 'tfjs' | 'tensor';
  /** The name of the figure that compares changing steps with one that repeats, and its goal. */
  readonly ratio: string;
  readonly goal?: Bound;
  readonly tolerance?: number;
}

/** A user's loop in tfjs or the tensor API, whose sizes or offsets change at each step. */
export function loopCase({ subject, frontend, ratio, goal, tolerance }: Row): Case {
  const name = `traffic-${subject}-${frontend}-tf32`;
  return {
    name,
    section: 'traffic',
    precision: 'tf32',
    tolerance,
    prepare: async () => {},
    async measure(context) {
      const job = jobOf({ subject }, 'then-still', STEPS, context);
      const own = await withEmptyCaches((launch) => launch(job, cpuProfilesOf(name, context)));
      return measurementOf(own, {
        figures: [programs(own, GOALS.programs), newOverStill(own, ratio, goal), stallAfterwards(own)],
      });
    },
  };
}
