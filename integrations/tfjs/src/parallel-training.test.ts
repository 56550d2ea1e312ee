import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';
import { largestGap, startJob } from '../../../packages/distributed/src/testing/jobs.js';

it('two ranks with wrapped optimisers fit as one process does on the doubled batch', async ({ annotate }) => {
  const script = fileURLToPath(new URL('testing/rank.mjs', import.meta.url));
  const [{ together, alone }, second] = await Promise.all(await startJob(script, 2, []));
  const gap = largestGap(together.weights, alone.weights);
  await annotate(`the weights differ by at most ${gap}`);
  expect(gap).toBeLessThan(1e-4);
  expect(largestGap(together.weights, together.start)).toBeGreaterThan(0.01);
  expect(second.together).toEqual(together);
  expect(together.leaked).toBe(0);
});
