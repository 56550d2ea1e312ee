import * as s from '@sinter/core';
import { complete } from '@sinter/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { hasTiledKernel } from '../gpu.js';
import { DEPTHWISE_STEPS, TILED_STEPS, toleranceOf } from '../testing/convolution-steps.js';
import { DEVICES } from '../testing/devices.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { checkCandidate } from '../testing/steps.js';
import { depthwiseKernel, depthwiseTilings } from './depthwise.js';
import { depthwiseStripKernel, depthwiseStrips } from './depthwise-strips.js';
import { PRELUDE } from './index.js';
import { tiledConvolutionKernel, warpTiles } from './tiled-convolution.js';

/** The tilings of a large batch, for a small one. */
const enlarged = ({ op, inputs: [x, ...rest], shape, dtype }) =>
  new s.Value(op, [s.parameter({ ...x, shape: x.shape.with(0, 1 << 16) }), ...rest], shape.with(0, 1 << 16), dtype);

function runsOf(steps, tilingsOf, kernelOf) {
  return steps.map((step) => {
    const [contraction] = step.body.outputs;
    const tilings = [...tilingsOf(enlarged(contraction)), ...tilingsOf(contraction)];
    const candidates = tilings.flatMap((tiling) =>
      [false, true].map((specialised) => ({
        name: `${s.keyOf(tiling)}, specialised: ${specialised}`,
        kernels: [kernelOf(step.body, tiling, specialised)],
        scratch: 0,
      })),
    );
    return { name: step.name, step, candidates };
  });
}

const stripsOf = (step) => depthwiseStrips(enlarged(step.body.outputs[0]));

/** Each strip is also cut short, so that several lie above one another. */
const stripRuns = DEPTHWISE_STEPS.filter((step) => stripsOf(step).length > 0).map((step) => ({
  name: `${step.name}, in strips`,
  step,
  candidates: stripsOf(step)
    .flatMap((strip) => [strip, { ...strip, tile: strip.tile.with(0, 3) }])
    .map((strip) => ({ name: s.keyOf(strip), kernels: [depthwiseStripKernel(step.body, strip)], scratch: 0 })),
}));

const depthwiseRuns = [...runsOf(DEPTHWISE_STEPS, depthwiseTilings, depthwiseKernel), ...stripRuns];
const runs = [...depthwiseRuns, ...runsOf(TILED_STEPS, warpTiles, tiledConvolutionKernel)];

test('several of the depthwise steps have strips', () => expect(stripRuns.length).toBeGreaterThan(2));

describe.each(DEVICES)('the convolution kernels on the $where', ({ where, open }) => {
  // The host's compiler is slow, so there the steps take turns with the tilings and forms.
  const chosen = runs.map((run, i) =>
    where === 'GPU' || process.env.ALL ? run : { ...run, candidates: [run.candidates[i % run.candidates.length]] },
  );
  let device;
  const isAvailable = (run) => hasTiledKernel(device.context.gpu) || chosen.indexOf(run) < depthwiseRuns.length;
  beforeAll(() => {
    device = open();
    const candidates = chosen.filter(isAvailable).flatMap((run) => run.candidates);
    complete(device.context.kernels.prepare(candidates.flatMap(({ kernels }) => kernels)));
  }, 600_000);

  test.for(chosen)('$name', (run, { skip }) => {
    skip(!isAvailable(run), 'this card has no tiled kernel');
    const { step, candidates } = run;
    expect(candidates[0]).toBeDefined();
    for (const candidate of candidates) checkCandidate(device, step, candidate, toleranceOf(step));
  });
});

test.each([75, 86, 120])('the convolution kernels compile for sm_%i', { timeout: 600_000 }, (architecture) => {
  const kernelsOf = (list) => list.slice(0, 3).map(({ candidates }) => candidates.at(-1).kernels[0]);
  const kernels = [runs, stripRuns.slice(0, 1), architecture >= 80 ? runs.slice(depthwiseRuns.length) : []].flatMap(
    kernelsOf,
  );
  const sources = kernels.map(({ source }) => PRELUDE + source);
  const results = compileWithNvrtc(sources, architecture);
  expect(results.filter((result) => typeof result === 'string')).toEqual([]);
});

test('other contractions have no tilings', () => {
  const convolution = (x, filter, options, dtype = 'float16') =>
    s.conv(s.parameter({ shape: x, dtype }), s.parameter({ shape: filter, dtype }), options);
  expect(depthwiseTilings(convolution([1, 8, 8, 4], [8, 3, 3, 1], { groups: 4 }))).toEqual([]);
  expect(depthwiseTilings(convolution([1, 8, 8, 4], [4, 3, 3, 1], { groups: 4 }, 'float64'))).toEqual([]);
  expect(warpTiles(convolution([1, 8, 8, 3], [8, 3, 3, 3]))).toEqual([]);
  expect(warpTiles(convolution([1, 8, 8, 8], [8, 3, 3, 8], { exact: true }, 'float32'))).toEqual([]);
});
