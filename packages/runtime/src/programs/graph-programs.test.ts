import * as s from '@sinter/core';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { hostDevice } from '../../../cuda/src/testing/devices.js';
import { Runtime } from '../runtime.js';
import { configureForTest, freshScope, Scope, watchedScope, withCode } from '../testing/scope.js';

const ramp = (length) => s.axesUpTo(length);

/** The sum of a window of a ramp, which is read lazily. */
function windowSum(scope, length, start, count) {
  const x = scope.tensor(ramp(length));
  const [total] = scope.read(s.sum(s.mul(s.narrow(x, 0, start, count), 2)));
  scope.release(x);
  expect(total).toBe(count * (2 * start + count - 1));
}

function watchWarnings() {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  return warn;
}

describe('lazy work', () => {
  test('compiles an exact program, and then one for all other sizes and offsets', () => {
    const scope = freshScope();
    for (let i = 0; i < 60; i++) windowSum(scope, 100 + 7 * i, (5 + 3 * i) % 20, 30 + i);
    expect(scope.compiled).toBe(2);
  });

  test('generalises again when a size that stayed put moves', () => {
    const scope = freshScope();
    for (const [length, start] of [
      [50, 3],
      [60, 3],
      [70, 3],
      [70, 9],
      [80, 1],
      [90, 0],
    ])
      windowSum(scope, length, start, 20);
    expect(scope.compiled).toBe(3);
  });

  test('follows a window along every axis once it has moved along one', () => {
    const scope = freshScope();
    for (const top of [0, 1, 2]) {
      for (const left of [0, 1, 2]) {
        const x = scope.tensor(ramp(16), [4, 4]);
        const window = s.slice(x, [top, left], [2, 2]);
        const margins = [top, left].map((start) => [start, 2 - start]);
        const isInside = (i) => [(i >> 2) - top, (i & 3) - left].every((at) => at === 0 || at === 1);
        expect(scope.read(s.pad(window, margins))).toEqual(ramp(16).map((i) => (isInside(i) ? i : 0)));
      }
    }
    expect(scope.compiled).toBe(2);
  });

  test('takes a literal that changes as data', () => {
    const scope = freshScope();
    const x = scope.tensor([1, 2]);
    for (const factor of [0.5, 3, -7.25, Infinity]) expect(scope.read(s.mul(x, factor))).toEqual([factor, 2 * factor]);
    expect(scope.compiled).toBe(2);
  });

  test("reports a bad index with its own run's sizes", () => {
    const scope = freshScope();
    const at = scope.hold(s.cast(scope.tensor([40]), 'int32'));
    scope.runtime.flush();
    const pick = (length) => scope.read(s.take(scope.tensor(ramp(length)), at, 0));
    expect([pick(50), pick(60)]).toEqual([[40], [40]]);
    expect(() => pick(30)).toThrow(withCode('INDEX_OUT_OF_RANGE'));
    expect(() => pick(35)).toThrow('axis 0 of [35]');
  });

  test('has an exact program for each shape under deterministic, with no warning', () => {
    configureForTest({ deterministic: true });
    const [scope, warn] = [freshScope(), watchWarnings()];
    for (let i = 0; i < 20; i++) windowSum(scope, 100 + i, 3, 20);
    expect([scope.compiled, warn.mock.calls]).toEqual([20, []]);
  });
});

describe('a hot shape', () => {
  const stats = ({ runtime }) => [runtime.stats().programsCompiled, runtime.stats().hotPrograms];
  const isGeneral = (scope, ...sizes) =>
    scope.runtime.explain(() => windowSum(scope, ...sizes))[0].detail.includes('any size');

  test('gets a tuned program in the background, and other shapes keep the general one', () => {
    const [scope, device] = watchedScope();
    for (let i = 0; i < 18; i++) windowSum(scope, 100 + Math.min(i, 2), 3, 20);
    s.finishBackground();
    expect([stats(scope), device.counts.optimised]).toEqual([[3, 1], 1]);
    expect([isGeneral(scope, 102, 3, 20), isGeneral(scope, 103, 3, 20)]).toEqual([false, true]);
  });

  test('gets it in a loop that never yields', () => {
    const [scope] = watchedScope();
    windowSum(scope, 100, 3, 20);
    const deadline = performance.now() + 60_000;
    while (stats(scope)[1] === 0 && performance.now() < deadline) windowSum(scope, 101, 3, 20);
    expect(stats(scope)).toEqual([3, 1]);
  });

  test('stays on the general program, after one warning, if its own cannot be loaded', () => {
    const [[scope, device], warn] = [watchedScope(), watchWarnings()];
    for (let i = 0; i < 50; i++) {
      windowSum(scope, 100 + Math.min(i, 1), 3, 20);
      if (i === 1) device.failing = 'load';
      s.finishBackground();
    }
    expect(warn.mock.calls).toEqual([[expect.stringContaining('load failed'), { code: 'SINTER_NO_TUNING' }]]);
  });

  test('gets it at once from a warm-up', () => {
    const scope = freshScope();
    for (const length of [100, 101]) windowSum(scope, length, 3, 20);
    scope.runtime.warmup(() => windowSum(scope, 102, 3, 20));
    expect(isGeneral(scope, 102, 3, 20)).toBe(false);
  });
});

test('an op that pins a size is named by explain, and by one warning if it keeps the graph compiling', () => {
  const [scope, warn] = [freshScope(), watchWarnings()];
  const filtered = (taps) =>
    scope.runtime.explain(() => {
      const sums = scope.read(s.conv(scope.filled([1, 2 * taps + 30, 1], 1), scope.filled([1, taps, 1], 1)));
      expect(sums).toEqual(Array(taps + 31).fill(taps));
    });
  const reports = ramp(24).map((i) => filtered(20 + i));
  expect(reports[1][0].pins).toEqual([expect.stringMatching(/^conv pins s\d/)]);
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/lazy ops \(conv\).*conv pins/), { code: 'SINTER_RECOMPILING' }],
  ]);
});

test.each([
  { where: 'the settings name', open: freshScope },
  { where: 'the host stands for', open: () => new Scope(new Runtime(hostDevice())) },
])('memory is flat over 2,000 shapes on the device that $where', ({ open }) => {
  const scope = open();
  const weights = scope.runtime.markWeight(scope.filled([4, 4], 1));
  const footprint = (from, to) => {
    for (let i = from; i < to; i++) {
      const x = scope.filled([2 + (i % 40), 2 + Math.floor(i / 40), 4], 1);
      expect(scope.read(s.sum(s.relu(s.matmul(x, weights))))).toEqual([4 * x.size]);
      scope.release(x);
    }
    s.finishBackground();
    scope.runtime.trim();
    globalThis.gc();
    const { used, reserved } = scope.runtime.memory();
    return { device: [used, reserved, scope.compiled], heap: process.memoryUsage().heapUsed };
  };
  const [early, late] = [footprint(0, 400), footprint(400, 2000)];
  expect(late.device).toEqual(early.device);
  expect(late.heap - early.heap).toBeLessThan(2 << 20);
});
