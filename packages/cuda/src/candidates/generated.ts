// The candidates that need no library.

import { type Coroutine, dim, type Graph, immediately, type Value } from '@sinter/core';
import type { Capabilities } from '../discovery/capabilities.js';
import { type Gpu, hasGemmKernel, hasTiledKernel } from '../gpu.js';
import { depthwiseKernel, depthwiseTilings } from '../kernels/depthwise.js';
import { depthwiseStripKernel, depthwiseStrips } from '../kernels/depthwise-strips.js';
import { gemmKernel, gemmTiles, rowsOfTile } from '../kernels/gemm.js';
import {
  haloGradientKernels,
  haloGradientTiles,
  haloKernel,
  haloTiles,
  mayGainByHalo,
} from '../kernels/halo-convolution.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import { matvecKernel, matvecLayouts, matvecsIn } from '../kernels/matvec.js';
import { tiledConvolutionKernel, warpTiles } from '../kernels/tiled-convolution.js';
import { attentionGradientKernels } from './attention-gradient.js';
import type { Candidate, CandidateSpec, Family } from './candidate.js';
import { asForward } from './cudnn.js';
import { Stages } from './stages.js';

type Written = Pick<Candidate, 'kernels' | 'scratch'>;

export function generatedCandidate(body: Graph, specialised: boolean): Candidate {
  const write = body.outputs[0].op.kind === 'attentionGradient' ? attentionGradientKernels : kernelsFor;
  const { kernels, scratch } = write(body, specialised);
  const name = `generated ${specialised ? 'specialised' : 'general'}`;
  return { engine: 'generated', name, kernels, scratch: dim.pin(scratch) };
}

export function familyOfOne(name: string, tries: number, build: () => Coroutine<Candidate>): Family {
  function* specs(): Coroutine<CandidateSpec[]> {
    const candidate = yield* build();
    return [{ name: candidate.name, build: () => immediately(() => candidate) }];
  }
  return { name, tries, specs };
}

/** The kernel that serves any step. */
export const generatedFamily = (body: Graph, specialised: boolean, tries: number): Family =>
  familyOfOne('generated', tries, () => immediately(() => generatedCandidate(body, specialised)));

/** A family with a spec for each of `choices`, or no family if there are none. */
function familiesOver<Choice>(
  choices: readonly Choice[],
  tries: number,
  detailOf: (choice: Choice) => string,
  write: (choice: Choice) => Kernel | Written,
): Family[] {
  const specs = choices.map((choice): CandidateSpec => {
    const name = `generated ${detailOf(choice)}`;
    const candidateOf = (written: Kernel | Written): Candidate => ({
      engine: 'generated',
      name,
      ...('kernels' in written ? written : { kernels: [written], scratch: 0 }),
    });
    return { name, build: () => immediately(() => candidateOf(write(choice))) };
  });
  return specs.length > 0 ? [{ name: 'generated', tries, specs: () => immediately(() => specs) }] : [];
}

export const matvecFamilies = (body: Graph): Family[] =>
  familiesOver(
    matvecLayouts(matvecsIn(body)),
    Infinity,
    ({ threads, team, rows }) => `matvec ${threads}/${team}x${rows}`,
    (layout) => matvecKernel(body, layout),
  );

export const depthwiseFamilies = (body: Graph, contraction: Value, specialised: boolean): Family[] => [
  ...familiesOver(
    depthwiseTilings(contraction),
    Infinity,
    ({ tile, lanes }) => `depthwise ${[...tile, lanes].join('x')}`,
    (tiling) => depthwiseKernel(body, tiling, specialised),
  ),
  ...familiesOver(
    depthwiseStrips(contraction),
    Infinity,
    ({ tile, lanes }) => `depthwise strip ${[...tile, lanes].join('x')}`,
    (strip) => depthwiseStripKernel(body, strip),
  ),
];

export const tiledFamilies = (
  gpu: Gpu,
  body: Graph,
  contraction: Value,
  specialised: boolean,
  tries: number,
): Family[] =>
  familiesOver(
    hasTiledKernel(gpu) ? warpTiles(contraction) : [],
    tries,
    ({ rows, columns }) => `tiled ${rows}x${columns}`,
    (tile) => tiledConvolutionKernel(body, tile, specialised),
  );

export const gemmFamilies = (
  gpu: Gpu,
  body: Graph,
  contraction: Value,
  specialised: boolean,
  tries: number,
): Family[] =>
  familiesOver(
    hasGemmKernel(gpu, contraction) ? gemmTiles(body, gpu.info) : [],
    tries,
    (tile) => `gemm ${rowsOfTile(tile)}x${tile.columns}`,
    (tile) => gemmKernel(body, tile, specialised),
  );

/** They are never a first guess, so the tuner has checked any that runs. */
export function haloFamilies(info: Capabilities, body: Graph, contraction: Value): Family[] {
  const forward = asForward(contraction);
  if (forward) {
    const stages = new Stages({ parameters: body.parameters, outputs: [forward] }, true, true);
    return haloFamilies(info, stages.inner, stages.inner.outputs[0]).map((family) => stages.around(family));
  }
  const [tiles, gradientTiles] = [haloTiles(body, info), haloGradientTiles(body, info)];
  const tries = tiles.length + gradientTiles.length > 0 && mayGainByHalo(body) ? Infinity : 0;
  return [
    ...familiesOver(
      tiles,
      tries,
      (tile) => `halo ${tile.warps}x${tile.lines}x${tile.filters}`,
      (tile) => haloKernel(body, tile),
    ),
    ...familiesOver(
      gradientTiles,
      tries,
      (tile) => `halo ${tile.lines}/${tile.blocks}`,
      (tile) => haloGradientKernels(body, tile, info),
    ),
  ];
}
