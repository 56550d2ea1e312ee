import { join } from 'node:path';
import { compileGraph, inflate } from '@sinter/core';
import { cudaAddon } from '@sinter/native';
import { beforeAll, expect, test } from 'vitest';
import { CASES, graphOf } from '../../../cpu/src/testing/cases.js';
import { compileOptions } from '../kernel-cache.js';
import { openNvrtc } from '../libraries.js';
import { findFile, searchFolders } from '../library-search.js';
import { TOOLS } from '../testing/host-compiler.js';
import { kernelsFor, PRELUDE } from './index.js';

const addon = cudaAddon();
beforeAll(() => openNvrtc(addon, findFile(searchFolders(join(TOOLS, 'nvrtc/lib')), 'libnvrtc.so.13')));

const steps = CASES.flatMap((testCase) => compileGraph(graphOf(testCase), 'fp32').main.program.steps);

// The two forms of a kernel differ in their sizes and lanes, not in the instructions that a GPU must have.
test.each([
  [75, 'general'],
  [86, 'general'],
  [90, 'specialised'],
  [120, 'general'],
])('every kernel compiles for sm_%i in its %s form', { timeout: 600_000 }, (architecture, form) => {
  const kernels = steps.flatMap(({ body }) => kernelsFor(inflate(body), form === 'specialised').kernels);
  const sources = [...new Set(kernels.map(({ source }) => PRELUDE + source))];
  expect(sources.length).toBeGreaterThan(100);
  expect(addon.compile(sources, compileOptions(architecture)).filter((result) => typeof result === 'string')).toEqual(
    [],
  );
});

test('a source that does not compile gives the complaint', () => {
  expect(addon.compile(['nonsense'], compileOptions(90))[0]).toMatch(/NVRTC_ERROR_COMPILATION.*error/s);
});
