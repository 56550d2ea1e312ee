import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { beforeAll, describe, expect, test } from 'vitest';
import { JOINED_CASES } from '../../../cpu/src/testing/joined-cases.js';
import { haloFamilies } from '../candidates/generated.js';
import { capabilitiesOf } from '../discovery/capabilities.js';
import { convolutionStep, toleranceOf } from '../testing/convolution-steps.js';
import { DEVICES } from '../testing/devices.js';
import { HOPPER } from '../testing/host-addon.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';
import { PRELUDE } from './index.js';

const pads = (...counts) => counts.map((count) => (Array.isArray(count) ? count : [count, count]));

/** Only the last tap meets the image's last pixel, so its infinity must reach no other. */
function withInfinities(step) {
  const [x] = step.body.parameters;
  const data = step.data.with(0, step.data[0].slice());
  data[0][x.size - 1] = s.encode([Infinity], x.dtype)[0];
  return { ...step, data, expected: evaluate(step.body, data) };
}

// biome-ignore format: a table
const STEPS = [
  convolutionStep('3D', 'conv', [1, 5, 9, 18, 24], [32, 3, 3, 3, 24], { pads: pads(1, 1, 1), tail: 'bias relu' }),
  convolutionStep('2D in TF32', 'conv', [2, 35, 19, 12], [70, 3, 3, 12], { dtype: 'float32', tail: 'bias residual' }),
  convolutionStep('uneven', 'conv', [1, 20, 17, 8], [5, 2, 5, 8], { dtype: 'bfloat16', pads: pads([0, 1], [4, 1]) }),
  convolutionStep('data gradient', 'convData', [1, 4, 8, 16, 16], [16, 3, 2, 3, 16], { pads: pads(1, 0, [2, 0]) }),
  convolutionStep('filter gradient', 'convFilter', [1, 3, 17, 19, 40], [24, 3, 3, 3, 40], { pads: pads(1, 1, 1) }),
  convolutionStep('filter gradient in TF32', 'convFilter', [3, 14, 13, 4], [36, 3, 3, 4], { dtype: 'float32' }),
  convolutionStep('wide filter gradient', 'convFilter', [2, 9, 20, 4], [3, 5, 4, 4], { dtype: 'bfloat16', result: 'float32', pads: pads(2, 1) }),
  withInfinities(convolutionStep('an infinite pixel', 'convFilter', [1, 7, 9, 8], [8, 3, 3, 8], {})),
  { ...stepsOf(JOINED_CASES.at(-1)).at(-1), name: 'a concatenation' },
];

const candidatesFor = (gpu, { body }) =>
  haloFamilies(gpu, body, s.contractionIn(body)).flatMap(({ specs }) =>
    s.complete(specs()).map(({ build }) => s.complete(build())),
  );

describe.each(DEVICES)('the halo kernels on the $where', ({ where, open }) => {
  const device = open();
  const runs = STEPS.map((step, i) => {
    const all = candidatesFor(device.context.gpu.info, step);
    // The host's compiler is slow, so there the steps take turns with the tiles.
    return { name: step.name, step, candidates: where === 'GPU' || process.env.ALL ? all : [all[i % all.length]] };
  });
  const kernels = runs.flatMap(({ candidates }) => candidates.flatMap((candidate) => candidate.kernels));
  beforeAll(() => s.complete(device.context.kernels.prepare(kernels)), 600_000);

  test.for(runs)('$name', ({ step, candidates }, { skip }) => {
    const contraction = s.contractionIn(step.body);
    skip(contraction.inputs[0].dtype !== 'float16' && !device.context.gpu.info.tf32, 'this card has only float16');
    expect(candidates[0]).toBeDefined();
    for (const candidate of candidates)
      checkCandidate(device, step, candidate, toleranceOf({ body: { outputs: [contraction] } }));
  });
});

test.each([75, 86])('the halo kernels compile for sm_%i', { timeout: 600_000 }, (architecture) => {
  const card = capabilitiesOf(HOPPER, [`sm_${architecture}`]);
  const kernels = [0, 1, 4, 5].flatMap((i) => candidatesFor(card, STEPS[i])[0]?.kernels[0] ?? []);
  expect(kernels.every(({ sharedBytes }) => sharedBytes > 0 && sharedBytes <= card.sharedMemoryPerBlock)).toBe(true);
  const results = compileWithNvrtc(
    kernels.map(({ source }) => PRELUDE + source),
    architecture,
  );
  expect(results.filter((result) => typeof result === 'string')).toEqual([]);
});
