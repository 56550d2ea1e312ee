import * as s from '@sinter/core';
import { beforeAll, describe, expect, test } from 'vitest';
import { BYTE_CASES, FLOAT8_CASES, JOINED_CASES } from '../../../cpu/src/testing/joined-cases.js';
import { capabilitiesOf } from '../discovery/capabilities.js';
import { convolutionStep } from '../testing/convolution-steps.js';
import { DEVICES } from '../testing/devices.js';
import { HOPPER } from '../testing/host-addon.js';
import { compileWithNvrtc } from '../testing/nvrtc.js';
import { boundCandidate, checkCandidate, stepsOf } from '../testing/steps.js';
import { gemmKernel, gemmTiles } from './gemm.js';
import { PRELUDE } from './index.js';

const CARDS = { 75: ['sm_75'], 89: ['sm_89'], '90a': [] };
const cardOf = (architecture) => capabilitiesOf(HOPPER, CARDS[architecture]);

const deep = convolutionStep('deep and strided', 'conv', [2, 9, 9, 72], [70, 3, 3, 72], {
  dtype: 'bfloat16',
  strides: [2, 2],
  pads: [
    [1, 1],
    [0, 2],
  ],
  tail: 'bias residual relu',
});

const steps = [
  ...[...BYTE_CASES, ...FLOAT8_CASES, ...JOINED_CASES].flatMap((testCase) =>
    stepsOf(testCase, 'tf32').map((step) => ({
      ...step,
      name: `${testCase.name}: ${step.label}`,
      tolerance: testCase.tolerance,
    })),
  ),
  { ...deep, tolerance: 8e-3 },
].filter(({ body }) => s.contractionIn(body) && gemmTiles(body, cardOf('90a')).length > 0);

test('every case but the depthwise ones has such a step', () => expect(steps).toHaveLength(11));

describe.each(DEVICES)('the gemm kernel on the $where', ({ where, open }) => {
  const device = open();
  const runs = steps.map((step, i) => {
    const tiles = gemmTiles(step.body, where === 'GPU' ? device.context.gpu.info : cardOf(i % 2 ? '90a' : 89));
    const forms = tiles.flatMap((tile) => [false, true].map((specialised) => ({ tile, specialised })));
    // The host's compiler is slow, so there the steps take turns with the tiles and forms.
    const chosen = where === 'GPU' || process.env.ALL ? forms : [forms[(5 * i) % forms.length]];
    const candidates = chosen.map(({ tile, specialised }) => ({
      name: `${s.keyOf(tile)}, specialised: ${specialised}`,
      kernels: [gemmKernel(step.body, tile, specialised)],
      scratch: 0,
    }));
    return { name: step.name, step, candidates };
  });
  const kernels = runs.flatMap(({ candidates }) => candidates.flatMap((candidate) => candidate.kernels));
  beforeAll(() => {
    if (where === 'host') Object.assign(device.context.gpu.info, cardOf('90a'));
    s.complete(device.context.kernels.prepare(kernels));
  }, 600_000);

  test.for(runs)('$name', ({ step, candidates }, { skip }) => {
    skip(candidates.length === 0, 'this card has no Tensor Cores for that type');
    for (const candidate of candidates) checkCandidate(device, step, candidate, step.tolerance);
  });

  test('the kernel of a general program serves other sizes', () => {
    const [{ inputs, build }] = BYTE_CASES;
    const env = new s.ShapeEnv();
    const open = [env.variable('batch', 2), env.variable('height', 9), env.variable('width', 10), 32];
    const parameters = inputs.map((type, i) => s.parameter(i === 0 ? { dims: open, dtype: 'int8' } : type, type.role));
    const { main } = s.complete(
      s.compileGeneral({ parameters, outputs: [build(...parameters)] }, env, s.policyOf('tf32')),
    );
    const body = s.inflate(main.program.steps[0].body);
    const kernel = gemmKernel(body, gemmTiles(body, device.context.gpu.info)[0], false);
    for (const sizes of [
      [1, 1, 1],
      [3, 13, 5],
    ]) {
      const resized = { ...BYTE_CASES[0], inputs: inputs.with(0, { ...inputs[0], shape: [...sizes, 32] }) };
      const step = stepsOf(resized).find(({ label }) => label.includes('conv'));
      checkCandidate(device, step, boundCandidate({ kernels: [kernel], scratch: 0 }, new s.Binding(env, sizes)));
    }
  });
});

test.each(Object.keys(CARDS))('the gemm kernel compiles for sm_%s', { timeout: 600_000 }, (architecture) => {
  const sources = steps
    .filter((_, i) => i % 2 === 0)
    .flatMap(({ body }) =>
      gemmTiles(body, cardOf(architecture))
        .slice(0, 1)
        .map((tile) => gemmKernel(body, tile, false)),
    )
    .map(({ source }) => PRELUDE + source);
  expect(sources.length).toBeGreaterThan(3);
  expect(compileWithNvrtc(sources, `sm_${architecture}`).filter((result) => typeof result === 'string')).toEqual([]);
});

test('quantised layers that differ only in their scales share a kernel', () => {
  const { body } = steps[1];
  const rescaled = s.rewrite(body, (value) => (value.op.kind === 'literal' ? s.literal(0.37, value.dtype) : value));
  const fractions = s.rewrite(rescaled, (value) =>
    value.op.kind === 'literal' ? s.literal(0.11, value.dtype) : value,
  );
  const [first, second] = [rescaled, fractions].map((each) => gemmKernel(each, gemmTiles(each, cardOf(89))[0], false));
  expect(first.source).toBe(second.source);
  expect(first.sizes).not.toEqual(second.sizes);
});
