// What a sequence length costs the first time that a warm BERT session meets it.

import { exported } from '../../models/exported.js';
import { relativeError } from '../../parity.js';
import { timingOf } from '../../timing.js';
import type { Case } from '../case.js';
import { onCpuProvider, once, onSinter, seededTokens, stepsOf, timed, tinyNotes } from './sessions.js';

const WARM = [128, 128, 128, 40, 75];

/** In no order, odd and even, and spread over the lengths that sentences and passages have. */
const UNSEEN = [23, 150, 57, 9, 96, 201, 34, 113, 66];

const feedsOf = (length: number) => ({ x: seededTokens([1, length], length) });

const load = once(async ({ onGpu }) => {
  const { model } = await exported('bert', !onGpu);
  const run = onCpuProvider(model, (session) => Promise.all(UNSEEN.map((length) => session.run(feedsOf(length)))));
  return { model, expected: (await run).map(({ y }) => y.data as Float32Array) };
});

export const NEW_LENGTHS: Case = {
  name: 'new-lengths-bert-onnxruntime-tf32',
  precision: 'tf32',
  needsGpu: true,
  goal: { against: 'limit', milliseconds: 100, ratio: 1 },
  prepare: load,
  async measure(context) {
    const { model, expected } = await load(context);
    return onSinter(model, async (session) => {
      for (const length of WARM) await session.run(feedsOf(length));
      const [times, errors]: number[][] = [[], []];
      for (const [i, feeds] of UNSEEN.map(feedsOf).entries()) {
        const { milliseconds, result } = await timed(() => session.run(feeds));
        times.push(milliseconds);
        errors.push(relativeError(result.y.data as Float32Array, expected[i]));
      }
      const note = `new-lengths times the first run of ${UNSEEN.length} lengths; kernels cached on disk by an earlier process count as seen.`;
      const notes = [...tinyNotes(context), note];
      return { error: Math.max(...errors), time: timingOf(times), notes, steps: stepsOf(session, context) };
    });
  },
};
