// Fused and unfused programs, on extreme numbers, against one bound. conformance/robustness/random-graphs.mjs runs
// thousands on a GPU.

import { decode, flatten, inflate } from '@sinter/core';
import { expect, test } from 'vitest';
import { allows, isPromised } from '../../cpu/src/testing/error-bounds.js';
import { extremeGraph, MODES } from '../../cpu/src/testing/extreme-graphs.js';
import { findRuntime, settings } from './index.js';

const runtime = findRuntime(settings());
const onGpu = runtime.device.kind !== 'cpu';
const [from, to] = (process.env.RANDOM_SEEDS ?? `0-${onGpu ? 30 : 300}`).split('-').map(Number);
const seeds = Array.from({ length: to - from }, (_, i) => from + i);

function run({ graph, data }, policy) {
  const values = graph.parameters.map(({ shape, dtype }, i) => runtime.fromHost(data[i], shape, dtype));
  const inputs = values.filter((_, i) => graph.parameters[i].op.role === 'input');
  const trace = (given) =>
    inflate(
      flatten(graph),
      values.map((value) => given[inputs.indexOf(value)] ?? value),
    ).outputs;
  const compiled = runtime.compile(trace, inputs, policy);
  const [result] = compiled.run(inputs);
  const numbers = [...decode(runtime.read(result), result.dtype)];
  compiled.dispose();
  for (const value of [...values, result]) runtime.release(value);
  return numbers;
}

test.each(seeds)('random graph %i keeps its range, fused or not', (seed) => {
  // Each kernel takes a GPU's compiler a tenth of a second, so there the seeds take the modes in turn.
  for (const mode of onGpu ? [MODES[seed % MODES.length]] : MODES) {
    const subject = extremeGraph(seed, mode);
    const precision = mode === 'float16 model' ? 'tf32' : mode;
    const [fused, unfused] = [true, false].map((fusion) => run(subject, { precision, fusion }));
    const wrong = subject.expected
      .map((bound, at) => ({ at, ...bound, fused: fused[at], unfused: unfused[at] }))
      .filter((each) => isPromised(each) && !(allows(each, each.fused) && allows(each, each.unfused)));
    expect(wrong.slice(0, 2), mode).toEqual([]);
  }
});

test.each(MODES)('the bounds in %s are tight for most results, and cover infinite and very large ones', (mode) => {
  const all = Array.from({ length: 300 }, (_, seed) => extremeGraph(seed, mode).expected).flat();
  const tight = all.filter(({ exact, error }) => error <= Math.abs(exact) / 4);
  expect(tight.length / all.length).toBeGreaterThan(0.5);
  expect(tight.filter(({ exact }) => Math.abs(exact) === Infinity).length).toBeGreaterThan(30);
  expect(tight.filter(({ exact }) => Number.isFinite(exact) && Math.abs(exact) > 65504).length).toBeGreaterThan(30);
});
