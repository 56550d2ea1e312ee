import { afterEach, expect, test, vi } from 'vitest';
import { Driver } from './driver.js';
import { SCHEDULES } from './schedules.js';
import { StallWatch } from './stalls.js';

afterEach(() => vi.restoreAllMocks());

/** Runs a schedule on a fake service that blocks for `cost(call)`, by a clock that nothing else moves. */
async function run(schedule, cost, job = {}) {
  let [now, calls] = [0, 0];
  vi.spyOn(performance, 'now').mockImplementation(() => now);
  const service = {
    async run() {
      now += cost(calls++);
      return [];
    },
    usage() {
      now += 5000;
    },
  };
  const requests = Array.from({ length: 6 }, (_, size) => ({ shape: `${size}`, size }));
  const driver = new Driver({ requests }, service, new StallWatch());
  const timings = await SCHEDULES[schedule](driver, { count: requests.length, budget: 30_000, ...job });
  await driver.watch.turn();
  return { ...timings, stalls: driver.watch.stop(), kept: driver.samples.map(({ request }) => request) };
}

test("stalls are told apart by request and by stage, without the harness's own work", async () => {
  const { times, repeated, stalls, kept } = await run('twice', (call) => ({ 0: 300, 4: 40, 7: 30 })[call] ?? 10);
  expect(times).toEqual([300, 10, 10, 10, 40, 10]);
  expect(repeated).toEqual([10, 30, 10, 10, 10, 10]);
  expect(stalls.untilFirstResult[0]).toEqual({ milliseconds: 300, at: 0, during: 'request 1 (0)' });
  expect(stalls.afterwards.slice(0, 2)).toMatchObject([
    { milliseconds: 40, at: 330, during: 'request 5 (4)' },
    { milliseconds: 30, during: 'request 2 again (1)' },
  ]);
  expect(kept).toEqual([0, 3, 5, 5]);
});

test('a pass that runs out of time keeps its last result', async () => {
  const { times, kept } = await run('once', () => 100, { budget: 150 });
  expect([times.length, kept]).toEqual([3, [0, 2]]);
});

test('a hot shape stops once it has stayed within the target, or when its time is up', async () => {
  const { plateau } = await run('hot', (call) => (call <= 10 ? 200 : 100), { target: 105 });
  expect(plateau).toMatchObject({ milliseconds: 100, windows: [200, 200, 100, 100, 100], reachedAfter: 2000 });
  const never = (await run('hot', () => 200, { target: 105 })).plateau;
  expect([never.windows.length, never.reachedAfter]).toEqual([30, undefined]);
});

test('a still step is timed past a spell of slow ones', async () => {
  expect((await run('then-still', (call) => (call < 30 ? 400 : 20))).plateau.milliseconds).toBe(20);
});
