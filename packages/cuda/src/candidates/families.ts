import {
  byteLengthOf,
  type ContractionOp,
  type Coroutine,
  dim,
  epilogueOf,
  type Graph,
  immediately,
  isContraction,
  isFloat,
  type Value,
} from '@sinter/core';
import { type Gpu, hasTiledKernel } from '../gpu.js';
import { depthwiseKernel, depthwiseTilings } from '../kernels/depthwise.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import { matvecKernel, matvecLayouts, matvecsIn } from '../kernels/matvec.js';
import { tiledConvolutionKernel, warpTiles } from '../kernels/tiled-convolution.js';
import { cudnnAttention, suitsCudnnAttention } from './attention.js';
import type { Candidate, CandidateSpec, Family } from './candidate.js';
import { cublasFamilies, im2colFamilies } from './cublas.js';
import { cudnnFamilies } from './cudnn.js';
import { layerCandidate, layerOf } from './layers.js';

/** Beyond this many multiplications a generated contraction cannot win, and takes too long to time. */
const MAX_GENERATED_WORK = 2 ** 26;

export function generatedCandidate(body: Graph, specialised: boolean): Candidate {
  const { kernels, scratch } = kernelsFor(body, specialised);
  const name = `generated ${specialised ? 'specialised' : 'general'}`;
  return { engine: 'generated', name, kernels, scratch: dim.pin(scratch) };
}

function multiplicationsOf(contraction: Value): number {
  const op = contraction.op as ContractionOp;
  const [a, b] = contraction.inputs;
  if (op.kind === 'matmul') return contraction.size * a.shape[op.transposeA ? 1 : 2];
  const [y, filter] = op.kind === 'conv' ? [contraction, b] : op.kind === 'convData' ? [a, b] : [b, contraction];
  return (y.size * filter.size) / filter.shape[0];
}

export const isLibraryContraction = ({ op, dtype, inputs }: Value): boolean =>
  isContraction(op) && (isFloat(dtype) || (dtype === 'int32' && inputs[0].dtype === 'int8'));

/** A smaller matrix would be timed in the cache, where no token finds it. */
const hasLargeMatvec = ({ info }: Gpu, body: Graph): boolean =>
  matvecsIn(body).length > 0 && Math.max(...body.parameters.map(byteLengthOf)) >= info.l2Cache / 2;

function matvecFamily(body: Graph): Family {
  const specs = matvecLayouts(matvecsIn(body)).map((layout) =>
    kernelSpec(`matvec ${layout.threads}/${layout.team}x${layout.rows}`, () => matvecKernel(body, layout)),
  );
  return { name: 'generated', tries: specs.length, specs: () => immediately(() => specs) };
}

/** Whether a step has more than one candidate. */
export const hasCandidates = (gpu: Gpu, body: Graph): boolean =>
  isLibraryContraction(body.outputs[0]) ||
  hasLargeMatvec(gpu, body) ||
  (gpu.versions.cudnn !== undefined && (layerOf(body) !== undefined || suitsCudnnAttention(body)));

function familyOfOne(name: string, tries: number, build: () => Coroutine<Candidate>): Family {
  function* specs(): Coroutine<CandidateSpec[]> {
    const candidate = yield* build();
    return [{ name: candidate.name, build: () => immediately(() => candidate) }];
  }
  return { name, tries, specs };
}

const generatedFamily = (body: Graph, specialised: boolean, tries: number): Family =>
  familyOfOne('generated', tries, () => immediately(() => generatedCandidate(body, specialised)));

function kernelSpec(detail: string, write: () => Kernel): CandidateSpec {
  const name = `generated ${detail}`;
  return { name, build: () => immediately(() => ({ engine: 'generated', name, kernels: [write()], scratch: 0 })) };
}

const depthwiseSpecs = (contraction: Value, specialised: boolean): CandidateSpec[] =>
  depthwiseTilings(contraction).map((tiling) =>
    kernelSpec(`depthwise ${[...tiling.tile, tiling.lanes].join('x')}`, () =>
      depthwiseKernel(contraction, tiling, specialised),
    ),
  );

const tiledSpecs = (gpu: Gpu, contraction: Value, specialised: boolean): CandidateSpec[] =>
  (hasTiledKernel(gpu) ? warpTiles(contraction) : []).map((tile) =>
    kernelSpec(`tiled ${tile.rows}x${tile.columns}`, () => tiledConvolutionKernel(contraction, tile, specialised)),
  );

/** Whether the tiled kernel may beat the libraries: each of its tiles costs a compilation to find out. */
function isThin(contraction: Value): boolean {
  const op = contraction.op as ContractionOp;
  const { shape, size } = contraction.inputs[1];
  const [channels, filters] = [shape[shape.length - 1], shape[0]];
  if (op.kind === 'convData') return op.strides.some((stride) => stride > 1);
  const pointwise = size === filters * channels;
  return Math.min(channels, filters) <= 16 || (pointwise && channels <= 32) || epilogueOf(op).clamp === 'relu6';
}

function contractionFamilies(gpu: Gpu, body: Graph, specialised: boolean, workspaceLimit: number): Family[] {
  const [contraction] = body.outputs;
  const generated = (specs: CandidateSpec[], tries: number): Family => ({
    name: 'generated',
    tries,
    specs: () => immediately(() => specs),
  });
  const cudnn = cudnnFamilies(gpu, contraction, specialised);
  const depthwise = depthwiseSpecs(contraction, specialised);
  // cuDNN's fused engines for a depthwise convolution are far slower than its bare ones, and slow to build.
  if (depthwise.length > 0) return [generated(depthwise, depthwise.length), ...cudnn.slice(-1)];

  const direct = [...cublasFamilies(gpu, contraction, specialised, workspaceLimit), ...cudnn];
  const im2col = im2colFamilies(gpu, contraction, specialised, workspaceLimit);
  const tiled = tiledSpecs(gpu, contraction, specialised);
  if (tiled.length > 0) {
    // Its first guess needs no scratch, and im2col needs much.
    return [...direct, generated(tiled, cudnn.length === 0 || isThin(contraction) ? tiled.length : 0), ...im2col];
  }
  const tries = multiplicationsOf(contraction) <= MAX_GENERATED_WORK ? 1 : 0;
  const plain = generatedFamily(body, specialised, tries);
  const { op, inputs } = contraction;
  const multiplies = op.kind === 'conv' && op.groups > 1 && inputs[1].shape.at(-1) === 1;
  return multiplies ? [{ ...plain, tries: 1 }, ...direct] : [...direct, ...im2col, plain];
}

/** The families of candidates for a step that has several, best guess first. */
export function familiesFor(gpu: Gpu, body: Graph, specialised: boolean, workspaceLimit = 2 ** 30): Family[] {
  const [{ op }] = body.outputs;
  if (isContraction(op)) return contractionFamilies(gpu, body, specialised, workspaceLimit);
  if (matvecsIn(body).length > 0) return [matvecFamily(body)];
  const generated = generatedFamily(body, specialised, 1);
  if (op.kind === 'attend') return [generated, cudnnAttention(gpu, body, specialised)];
  const layer = familyOfOne('cuDNN', 1, () => layerCandidate(gpu, body));
  return op.kind === 'lstm' ? [layer] : [generated, layer];
}
