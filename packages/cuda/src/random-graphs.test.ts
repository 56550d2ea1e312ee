// Whole programs against the graphs that they were compiled from. conformance/robustness/random-graphs.mjs runs thousands.

import { ALL_DTYPES, complete, finishBackground, traverse } from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { expect, test } from 'vitest';
import { checkCase, graphOf, randomGraph, randomRows } from '../../cpu/src/testing/cases.js';
import { randomDtypes } from '../../cpu/src/testing/random-dtypes.js';
import { gpuDevice, hasGpu, hostDevice } from './testing/devices.js';

const KINDS = [randomGraph, randomDtypes, randomGraph, randomDtypes, randomRows];
const [from, to] = (process.env.RANDOM_SEEDS ?? `0-${hasGpu ? 30 : 2}`).split('-').map(Number);
const device = hasGpu ? gpuDevice() : hostDevice();

/** The device, running each program until it is replayed, and perhaps tuning it first. */
function withForcedCandidates(tune) {
  function* load(program) {
    const executable = yield* device.load(program);
    const run = (inputs, outputs) => {
      if (tune) complete(executable.optimise());
      for (let i = 0; i < 3; i++) executable.run(inputs, outputs);
      finishBackground();
      executable.run(inputs, outputs);
    };
    return { run, dispose: () => executable.dispose() };
  }
  return Object.assign(Object.create(device), { load });
}

test.each(Array.from({ length: to - from }, (_, i) => from + i))('random graph %i on the device', (seed) => {
  checkCase(seed % 2 ? device : withForcedCandidates(seed % 14 === 12), KINDS[seed % KINDS.length](seed), { seed });
  expect(device.memory().used).toBe(0);
});

test('graphs of mixed dtypes are right on the reference device, and cover every dtype, empty and odd sizes', () => {
  const cases = Array.from({ length: 400 }, (_, seed) => randomDtypes(seed));
  const reference = new ReferenceDevice();
  for (const [seed, testCase] of cases.entries()) checkCase(reference, testCase, { seed, tolerance: 0 });
  const values = cases.flatMap((testCase) => traverse(graphOf(testCase).outputs));
  const dtypesWhere = (wanted) => new Set(values.filter(wanted).map(({ dtype }) => dtype));
  for (const kind of ['transpose', 'slice', 'broadcast', 'concat', 'elementwise']) {
    expect(
      dtypesWhere(({ op }) => op.kind === kind),
      kind,
    ).toEqual(new Set(ALL_DTYPES));
  }
  expect(dtypesWhere(({ size }) => size === 0)).toEqual(new Set(ALL_DTYPES));
  expect(dtypesWhere(({ size }) => size > 8 && size % 2 === 1)).toEqual(new Set(ALL_DTYPES));
});
