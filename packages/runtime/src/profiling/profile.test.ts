import { inspect } from 'node:util';
import * as s from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { expect, test, vi } from 'vitest';
import { Runtime } from '../runtime.js';
import { configureForTest, Scope, watchedScope } from '../testing/scope.js';

const PEAK = { gigabytesPerSecond: 0.1, teraflops: { fp32: 0.001, tf32: 0.002, fp16: 0.004, bf16: 0.004 } };

/** On this device every step takes half a millisecond. */
function timedScope() {
  const [scope, device] = watchedScope();
  const load = device.load.bind(device);
  device.load = function* (program) {
    const executable = yield* load(program);
    return { ...executable, profile: (...given) => executable.profile(...given).map(() => 0.5) };
  };
  vi.spyOn(scope.runtime, 'peak').mockReturnValue(PEAK);
  return scope;
}

function profileOfMatmul(scope, [rows, depth, columns]) {
  const [a, b] = [scope.filled([rows, depth], 1), scope.filled([depth, columns], 1)];
  return scope.runtime.profile(() => {
    const product = scope.own(scope.runtime.hold(s.matmul(a, b)));
    scope.runtime.flush();
    scope.own(scope.runtime.hold(s.exp(product)));
  });
}

test("each step's rates follow from its work, its time and the peak of its precision", () => {
  const { steps, milliseconds } = profileOfMatmul(timedScope(), [20, 40, 60]);
  const [teraflops, gigabytesPerSecond] = [(2 * 20 * 40 * 60) / 0.5e9, (4 * (800 + 2400 + 1200)) / 0.5e6];
  expect(milliseconds).toBe(1);
  expect(steps).toMatchObject([
    {
      ops: 'matmul',
      program: 0,
      teraflops: expect.closeTo(teraflops, 12),
      ofPeakCompute: expect.closeTo(teraflops / 0.002, 9),
      gigabytesPerSecond: expect.closeTo(gigabytesPerSecond, 9),
      ofPeakBandwidth: expect.closeTo(gigabytesPerSecond / 0.1, 9),
    },
    { ops: 'exp', program: 1, teraflops: 0, gigabytesPerSecond: expect.closeTo((8 * 1200) / 0.5e6, 9) },
  ]);
  expect(steps.map((step) => ['advice' in step, 'ofPeakCompute' in step])).toEqual([
    [false, true],
    [false, false],
  ]);
});

test.each([
  ['tf32', [20, 41, 60], 'multiples of 4 in tf32: use 44 terms in each sum in place of 41.'],
  ['fp16', [20, 40, 60], 'multiples of 8 in fp16: use 64 columns in place of 60.'],
  ['fp32', [20, 40, 64], "Tensor Cores are off in fp32. Set precision to 'tf32'"],
])('in %s, the sizes %j get advice, which is printed under the step', (precision, sizes, advice) => {
  configureForTest({ precision });
  const lines = inspect(profileOfMatmul(timedScope(), sizes)).split('\n');
  expect(lines[lines.findIndex((line) => line.includes('matmul')) + 1]).toContain(advice);
});

test('the trace lays the steps end to end, each within its program', () => {
  const { traceEvents } = JSON.parse(profileOfMatmul(timedScope(), [20, 40, 60]).trace());
  expect(traceEvents.map(({ ph, name, ts, dur }) => [ph, name, ts, dur])).toEqual([
    ['M', 'process_name', undefined, undefined],
    ['X', 'program 0', 0, 500],
    ['X', 'matmul', 0, 500],
    ['X', 'program 1', 500, 500],
    ['X', 'exp', 500, 500],
  ]);
});

test('measuring the peak leaves no memory behind, and is not part of the profile', () => {
  const { runtime } = new Scope(new Runtime(new ReferenceDevice()));
  const { steps, peak } = runtime.profile(() => {});
  expect(steps).toEqual([]);
  for (const rate of [peak.gigabytesPerSecond, ...Object.values(peak.teraflops)]) expect(rate).toBeGreaterThan(0);
  expect(runtime.memory().peak).toBe(0);
});
