// Loading, capturing and tuning, when the addon's jobs take time.

import { setTimeout } from 'node:timers/promises';
import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { afterEach, expect, test, vi } from 'vitest';
import { hostDevice } from './testing/devices.js';

const SIDE = 40;
const square = { shape: [SIDE, SIDE], dtype: 'float32' };
const body = ([x]) => [s.sum(s.matmul(s.matmul(x, x), x), [1])];

afterEach(() => {
  s.finishBackground();
  vi.restoreAllMocks();
});

function programOf(device) {
  const parameters = [s.parameter(square)];
  return s.complete(s.compileGraph({ parameters, outputs: body(parameters) }, 'fp32', device.target)).main.program;
}

/** Two matmuls of one shape and a sum, whose every run is checked. */
function model(device = hostDevice({ latency: 2 }), policy = 'fp32') {
  const runtime = new Runtime(device);
  const x = runtime.fromHost(new Float32Array(SIDE * SIDE).fill(1), square.shape, 'float32');
  const f = runtime.compile(body, [x], policy);
  // The first use loads the program, and does wait for that.
  f.explain();
  function run(times = 1) {
    for (let i = 0; i < times; i++) {
      const [y] = f.run([x]);
      expect(new Set(runtime.read(y))).toEqual(new Set([SIDE ** 3]));
      runtime.release(y);
    }
  }
  const details = () => f.explain().flatMap(({ ops, detail }) => (ops === 'matmul' ? detail : []));
  const isTuned = () => !details().some((detail) => detail.endsWith('not tuned yet'));
  const { addon } = device.context.gpu;
  /** Runs until the tuner holds memory. */
  function runUntilTiming() {
    while (addon.counts.timed === 0) run();
  }
  return { runtime, device, addon, f, run, details, isTuned, runUntilTiming };
}

const QUICK = ['cuBLASLt quick', 'cuBLASLt quick'];

test('two loads share their jobs, and cancelling one leaves the other whole', async () => {
  const [alone, device] = [hostDevice(), hostDevice({ latency: 20 })];
  s.complete(alone.load(programOf(alone)));
  const [first, second] = [0, 1].map(() => new s.Background(device.load(programOf(device))));
  for (const load of [first, second]) load.advance();
  first.cancel();
  (await second.result()).dispose();
  expect(device.context.gpu.addon.counts).toEqual(alone.context.gpu.addon.counts);
});

test('a load that is cancelled drops its jobs, and the next one starts afresh', () => {
  const device = hostDevice({ latency: 200 });
  const load = new s.Background(device.load(programOf(device)));
  load.advance();
  load.cancel();
  expect(device.context.gpu.addon.counts).toMatchObject({ cancelled: 2, compiled: 0, planned: 0 });
  expect(s.complete(device.load(programOf(device))).describe()).toHaveLength(3);
});

test.each([
  ['never yields', () => {}],
  ['lets the event loop turn', () => setTimeout(1)],
])('a loop that %s is captured and tuned, and never waits for either', async (_, pause) => {
  const { addon, run, details, isTuned } = model();
  const waits = ['waitForJob', 'waitForEvent', 'synchronize', 'hurryJob'].map((name) => vi.spyOn(addon, name));
  while (!isTuned()) {
    expect(new Set(details()).size).toBe(1);
    run();
    const paused = pause();
    if (paused) await paused;
  }
  const { replayed } = addon.counts;
  while (addon.counts.replayed === replayed) run();
  expect(details()).toEqual(QUICK);
  for (const wait of waits) expect(wait).not.toHaveBeenCalled();
});

test('a hot program is tuned while it is idle', async () => {
  const { run, details, isTuned } = model();
  run(16);
  while (!isTuned()) await setTimeout(5);
  expect(details()).toEqual(QUICK);
});

test('a warm-up finishes its own tuning, behind that of a program which is paused in mid-timing', () => {
  const paused = model();
  paused.runUntilTiming();
  const other = model(paused.device, { precision: 'fp32', workspaceLimit: 2 ** 20 });
  other.f.warmup();
  paused.f.warmup();
  expect([other.details(), paused.details()]).toEqual([QUICK, QUICK]);
});

test("trimming in mid-timing takes the tuner's memory, and it starts again", () => {
  const { runtime, run, details, runUntilTiming } = model();
  run();
  runtime.trim();
  const { reserved, used } = runtime.memory();
  runUntilTiming();
  expect(runtime.memory().used).toBe(used);
  runtime.trim();
  expect(runtime.memory().reserved).toBe(reserved);
  s.finishBackground();
  run();
  expect(details()).toEqual(QUICK);
});

test('a request takes the memory that the tuner holds', () => {
  const { device, addon, run, runUntilTiming } = model(hostDevice({ latency: 2, memory: 2 ** 22 }));
  addon.workspaceOf = ({ name }) => (name === 'quick' ? 2 ** 21 : 0);
  runUntilTiming();
  device.allocate(3 * 2 ** 20);
  s.finishBackground();
  run();
});

test('disposing cancels tuning and capture, and gives back their memory', () => {
  const { runtime, addon, f, runUntilTiming } = model();
  runUntilTiming();
  f.dispose();
  const counts = { ...addon.counts };
  s.finishBackground();
  expect(addon.counts).toEqual(counts);
  expect(runtime.device.context.pool.loans.size).toBe(0);
});

test('an error in the background fails no request and warns once, and a warm-up throws it', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const first = model();
  const second = model(first.device, { precision: 'fp32', workspaceLimit: 2 ** 20 });
  first.addon.loadKernel = () => first.addon.startJob(() => JSON.parse(''));
  for (const { run } of [first, second, first]) {
    run(16);
    s.finishBackground();
  }
  expect(warn.mock.calls).toEqual([[expect.stringMatching(/matmul: .*JSON/), { code: 'SINTER_NO_TUNING' }]]);
  expect(() => first.f.warmup()).toThrow(/^matmul: /);
});

test('a slow candidate runs once, and no burst goes on for long', () => {
  const { addon, f, details } = model(hostDevice());
  const times = { slow: 50, middling: 0.4, near: 0.11, quick: 0.1 };
  addon.library.choicesFor = (matmul) =>
    Object.entries(times).map(([name, milliseconds]) => ({ name, matmul, milliseconds }));
  const [bursts, timed] = [[0], []];
  const { timeReplay, recordEvent } = addon;
  addon.timeReplay = (gpu, replay, runs) => {
    const timing = timeReplay(gpu, replay, runs);
    timed.push(replay.launches[0].task.name);
    bursts[bursts.length - 1] += timing.runs[0] * runs;
    return timing;
  };
  addon.recordEvent = (gpu) => bursts.push(0) && recordEvent(gpu);
  f.warmup();
  expect(details()).toEqual(QUICK);
  expect(timed.filter(Boolean)).toEqual(['slow', 'middling', 'near', 'quick', 'near', 'quick']);
  expect(bursts.filter((burst) => burst > 3)).toEqual([50]);
});
