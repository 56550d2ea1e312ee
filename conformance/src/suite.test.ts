import { currentPolicy, referenceRuntime } from '@sinter/runtime';
import { expect, test } from 'vitest';
import { Baselines } from './baselines/baselines.js';
import { inferenceCase } from './cases/inference.js';
import { SMALL_BASIC } from './cases/table.js';
import { Workloads } from './cases/workloads.js';
import { Unavailable } from './command.js';
import { compared } from './outcome.js';
import { relativeError } from './parity.js';
import { summaryOf, tallyOf } from './report/text.js';
import { runSuite } from './suite.js';
import { timingOf } from './timing.js';

const runtime = referenceRuntime();

async function run(cases, baselines = new Baselines()) {
  const context = { onGpu: false, workloads: new Workloads(), baselines, hostTimes: 'none', profile: false };
  const quiet = () => {};
  const options = {
    device: { runtime, noGpu: 'none' },
    context,
    jobs: 1,
    slow: false,
    onOutcome: quiet,
    say: quiet,
  };
  return (await runSuite(cases, options)).outcomes;
}

let made = 0;
const giving = (measurement, rest = {}) => ({
  name: `case-${made++}`,
  precision: 'fp32',
  prepare: async () => {},
  measure: async () => ({ error: 0, time: timingOf([2]), ...measurement }),
  ...rest,
});

test('only a right result that never left the device passes', async () => {
  const fallBack = async () => {
    runtime.fallback('Unique', 'a test');
    return giving({}).measure();
  };
  const outcomes = await run([
    giving({ error: 1e-4 }),
    giving({ error: 1.1e-4 }),
    giving({ error: relativeError([Number.NaN], [1]) }),
    giving({ problems: ['the wrong class'] }),
    giving({}, { measure: fallBack }),
    giving({}, { measure: () => Promise.reject(new Error('broken')) }),
    giving({}, { prepare: () => Promise.reject(new Unavailable('no network')) }),
    giving({}, { needsGpu: true }),
    giving({}),
  ]);
  expect(outcomes.map(({ status, reason }) => `${status} ${reason}`)).toEqual([
    'passed undefined',
    'failed the error 1.10e-4 is not within 0.0001',
    'failed the error NaN is not within 0.0001',
    'failed the wrong class',
    'failed Unique fell back to the host (1)',
    'failed broken',
    'skipped no network',
    'skipped it needs a GPU',
    'passed undefined',
  ]);
  expect(tallyOf(outcomes)).toBe('2 passed, 5 failed, 2 skipped');
});

test('an inference case fails if one row of its last batch differs', async () => {
  const baselines = new Baselines();
  const workload = new Workloads().seeded(SMALL_BASIC, 3);
  const row = inferenceCase({
    subject: 's',
    frontend: 'tensor',
    precision: 'fp32',
    span: 'on the device',
    small: true,
    workload: () => workload,
  });
  expect((await run([row], baselines))[0].status).toBe('passed');
  (await baselines.reference(workload)).logits.at(-1).copyWithin(2 * SMALL_BASIC.classes, 0);
  expect((await run([row], baselines))[0].reason).toMatch(/^the error/);
});

test('a goal is met only by a right result that was fast enough', async () => {
  const aims = { peer: { case: 'p', way: 'eager' }, goal: { against: 'peer', ratio: 0.95 } };
  const [right, wrong] = await run([giving({}, aims), giving({ error: 1 }, aims)]);
  const verdict = (outcome, time) =>
    summaryOf([compared(outcome, aims, [{ name: 'PyTorch eager', ...time }])]).split('\n')[1];
  expect(verdict(right, { time: timingOf([3]) })).toMatch(/PyTorch eager +3.00 +1.50x +0.950x +met$/);
  expect(verdict(right, { time: timingOf([1]) })).toMatch(/MISSED$/);
  expect(verdict(wrong, { time: timingOf([3]) })).toMatch(/MISSED$/);
  expect(verdict(right, { missing: 'out of memory' })).toMatch(/not measured: out of memory$/);
});

test('a case is level with its twin if it is within the ratio or the slack, and the twin was right', async () => {
  const goal = { against: 'twin', ratio: 1 / 1.1, milliseconds: 0.1 };
  async function met(twinTime, time, error = 0) {
    const twin = giving({ time: timingOf([twinTime]), error }, { name: 'twin' });
    return (await run([twin, giving({ time: timingOf([time]) }, { twin: 'twin', goal })]))[1].goal.met;
  }
  const verdicts = [await met(5, 5.4), await met(5, 5.6), await met(0.3, 0.39), await met(0.3, 0.41)];
  expect(verdicts).toEqual([true, false, true, false]);
  expect(await met(5, 5, 1)).toBeUndefined();
});

test("a case's settings last only while it is measured", async () => {
  const seen = [];
  const measure = async () => seen.push(currentPolicy().fusion) && giving({}).measure();
  await run([giving({}, { name: 'a', measure, settings: { fusion: false } }), giving({}, { name: 'b', measure })]);
  expect(seen).toEqual([false, true]);
});
