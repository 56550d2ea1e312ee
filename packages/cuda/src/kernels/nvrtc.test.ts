import * as s from '@sinter/core';
import { expect, test } from 'vitest';
import { CASES, graphOf } from '../../../cpu/src/testing/cases.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { kernelsFor, PRELUDE } from './index.js';

const steps = CASES.flatMap((testCase) => s.complete(s.compileGraph(graphOf(testCase), 'fp32')).main.program.steps);

const KERNELS_PER_PROGRAM = 16;

/** Starting NVRTC costs as much as a small kernel does, so kernels share programs, each in a namespace of its own. */
function programsOf(sources) {
  const apart = sources.map((source, i) => `namespace k${i} {\n${source.replace(' run(', ` run${i}(`)}\n}`);
  const count = Math.ceil(sources.length / KERNELS_PER_PROGRAM);
  return Array.from({ length: count }, (_, part) => PRELUDE + apart.filter((_, i) => i % count === part).join('\n'));
}

// The two forms of a kernel differ in their sizes and lanes, not in the instructions that a GPU must have.
test.each([
  [75, 'general'],
  [86, 'general'],
  [90, 'specialised'],
  [120, 'general'],
])('every kernel compiles for sm_%i in its %s form', { timeout: 600_000 }, (architecture, form) => {
  const kernels = steps.flatMap(({ body }) => kernelsFor(s.inflate(body), form === 'specialised').kernels);
  const sources = [...new Set(kernels.map(({ source }) => source))];
  expect(sources.length).toBeGreaterThan(100);
  const results = compileWithNvrtc(programsOf(sources), architecture);
  expect(results.filter((result) => typeof result === 'string')).toEqual([]);
  const symbols = results.flatMap((binary) =>
    Buffer.from(binary)
      .toString('latin1')
      .match(/\.text\.run\d+/g),
  );
  expect(new Set(symbols).size).toBe(sources.length);
});

test('a loop whose bounds test passes in one turn alone does not crash the compiler', () => {
  // With this many operands, addresses are looked up inside the branch, which the crash needs.
  const parameters = s.axesUpTo(10).map(() => s.parameter({ shape: [50, 1], dtype: 'float32' }));
  const [a, b, ...others] = parameters;
  const padded = s.padAxis(s.mul(a, b), 1, 1, 3, -Infinity);
  const ties = s.sum(s.cast(s.or(s.equal(padded, others[0]), s.notEqual(padded, padded)), 'int32'), [1], true);
  const total = others.reduce((sum, other) => s.add(sum, other), s.cast(ties, 'float32'));
  const [{ source }] = kernelsFor({ parameters, outputs: [total] }, false).kernels;
  expect(compileWithNvrtc([PRELUDE + source], 90)[0]).toBeInstanceOf(Uint8Array);
});

test('a virtual architecture gives PTX, which ends as the driver needs it to', () => {
  const [ptx] = compileWithNvrtc(['extern "C" __global__ void run() {}'], 'compute_75');
  expect(Buffer.from(ptx).toString()).toMatch(/^\/\/.*\.target sm_75.*\0$/s);
});

test('a source that does not compile gives the complaint', () => {
  expect(compileWithNvrtc(['nonsense'], 90)[0]).toMatch(/NVRTC_ERROR_COMPILATION.*error/s);
});
