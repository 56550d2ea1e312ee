import type { Parity } from '../job.js';
import { errorOf, type Outputs, type Sample } from '../subject.js';

const STRETCHES = 4;
const MAX_TRIES = 4;

/**
 * A voice rounds each phoneme's duration up to whole frames, so a rounding error can add a frame and shift all that
 * follows. Short speech is the least likely to meet that. So each stretch of the run is judged by the shortest of its
 * sentences that has the reference's length, and fails if its few shortest all differ.
 */
export async function speechParity(
  samples: readonly Sample[],
  reference: (request: number) => Promise<Outputs>,
): Promise<Parity> {
  async function errorIn(stretch: readonly Sample[]): Promise<number | undefined> {
    const shortest = stretch.toSorted((a, b) => a.outputs[0].length - b.outputs[0].length).slice(0, MAX_TRIES);
    for (const { request, outputs } of shortest) {
      const expected = await reference(request);
      if (expected[0].length === outputs[0].length) return errorOf(outputs, expected);
    }
    return undefined;
  }

  const count = Math.max(1, Math.min(STRETCHES, Math.floor(samples.length / MAX_TRIES)));
  const startOf = (stretch: number): number => Math.round((stretch * samples.length) / count);
  const errors: number[] = [];
  for (let stretch = 0; stretch < count; stretch++) {
    const error = await errorIn(samples.slice(startOf(stretch), startOf(stretch + 1)));
    if (error === undefined)
      return { error: Number.NaN, problems: ["the speech does not have the reference's length"] };
    errors.push(error);
  }
  return { error: Math.max(...errors) };
}
