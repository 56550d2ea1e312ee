import { expect, test } from 'vitest';
import { modelFile } from '../../dist/traffic/model-files.js';
import { timePeer } from '../../dist/traffic/peer.js';

async function timed(provider) {
  const work = { subject: 'onnx', model: await modelFile('segmentation', { onGpu: false }), feeds: 'images' };
  const job = { work, schedule: 'each-until-warm', count: 3, tiny: true, budget: 10_000, checksParity: true };
  return timePeer(job, provider);
}

test('a peer is timed in processes of its own', async () => {
  const { trace, firstResult } = await timed('cpu');
  expect([trace.times.length, trace.repeated.length, trace.problems]).toEqual([3, 3, []]);
  expect(firstResult).toBeLessThanOrEqual(trace.firstResult);
});

test('a peer that is absent gives the reason', async () => {
  expect((await timed('absent')).missing).toMatch(/absent/);
});
