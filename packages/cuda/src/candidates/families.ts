import {
  byteLengthOf,
  type Coroutine,
  dim,
  epilogueOf,
  type Graph,
  immediately,
  isFloat,
  isProduct,
  type ProductOp,
  type Value,
} from '@sinter/core';
import { type Gpu, hasTiledKernel } from '../gpu.js';
import { depthwiseKernel, depthwiseTilings } from '../kernels/depthwise.js';
import { type Kernel, kernelsFor } from '../kernels/index.js';
import { matvecKernel, matvecLayouts, matvecsIn } from '../kernels/matvec.js';
import { tiledConvolutionKernel, warpTiles } from '../kernels/tiled-convolution.js';
import { cudnnAttention, suitsCudnnAttention } from './attention.js';
import type { Candidate, Family, Offer } from './candidate.js';
import { cublasFamilies, patchFamilies } from './cublas.js';
import { cudnnFamilies } from './cudnn.js';
import { layerCandidate, layerOf } from './layers.js';

/** Beyond this many multiplications a generated product cannot win, and takes too long to time. */
const MOST_GENERATED_WORK = 2 ** 26;

export function generatedCandidate(body: Graph, specialised: boolean): Candidate {
  const { kernels, scratch } = kernelsFor(body, specialised);
  const name = `generated ${specialised ? 'specialised' : 'general'}`;
  return { engine: 'generated', name, kernels, scratch: dim.pin(scratch) };
}

function multiplicationsOf(product: Value): number {
  const op = product.op as ProductOp;
  const [a, b] = product.inputs;
  if (op.kind === 'matmul') return product.size * a.shape[op.transposeA ? 1 : 2];
  const [y, filter] = op.kind === 'conv' ? [product, b] : op.kind === 'convData' ? [a, b] : [b, product];
  return (y.size * filter.size) / filter.shape[0];
}

export const isLibraryProduct = ({ op, dtype, inputs }: Value): boolean =>
  isProduct(op) && (isFloat(dtype) || (dtype === 'int32' && inputs[0].dtype === 'int8'));

/** A smaller matrix would be timed in the cache, where no token finds it. */
const hasLargeMatvec = ({ info }: Gpu, body: Graph): boolean =>
  matvecsIn(body).length > 0 && Math.max(...body.parameters.map(byteLengthOf)) >= info.l2Cache / 2;

function matvecFamily(body: Graph): Family {
  const offers = matvecLayouts(matvecsIn(body)).map((layout) =>
    kernelOffer(`matvec ${layout.threads}/${layout.team}x${layout.rows}`, () => matvecKernel(body, layout)),
  );
  return { name: 'generated', tries: offers.length, offers: () => immediately(() => offers) };
}

/** Whether a step has more than one candidate. */
export const hasRivals = (gpu: Gpu, body: Graph): boolean =>
  isLibraryProduct(body.outputs[0]) ||
  hasLargeMatvec(gpu, body) ||
  (gpu.versions.cudnn !== undefined && (layerOf(body) !== undefined || suitsCudnnAttention(body)));

function familyOfOne(name: string, tries: number, build: () => Coroutine<Candidate>): Family {
  function* offers(): Coroutine<Offer[]> {
    const candidate = yield* build();
    return [{ name: candidate.name, build: () => immediately(() => candidate) }];
  }
  return { name, tries, offers };
}

const generatedFamily = (body: Graph, specialised: boolean, tries: number): Family =>
  familyOfOne('generated', tries, () => immediately(() => generatedCandidate(body, specialised)));

function kernelOffer(detail: string, write: () => Kernel): Offer {
  const name = `generated ${detail}`;
  return { name, build: () => immediately(() => ({ engine: 'generated', name, kernels: [write()], scratch: 0 })) };
}

const depthwiseOffers = (product: Value, specialised: boolean): Offer[] =>
  depthwiseTilings(product).map((tiling) =>
    kernelOffer(`depthwise ${[...tiling.tile, tiling.lanes].join('x')}`, () =>
      depthwiseKernel(product, tiling, specialised),
    ),
  );

const tiledOffers = (gpu: Gpu, product: Value, specialised: boolean): Offer[] =>
  (hasTiledKernel(gpu) ? warpTiles(product) : []).map((tile) =>
    kernelOffer(`tiled ${tile.rows}x${tile.columns}`, () => tiledConvolutionKernel(product, tile, specialised)),
  );

/** Whether the tiled kernel may beat the libraries: each of its tiles costs a compilation to find out. */
function isThin(product: Value): boolean {
  const op = product.op as ProductOp;
  const { shape, size } = product.inputs[1];
  const [channels, filters] = [shape[shape.length - 1], shape[0]];
  if (op.kind === 'convData') return op.strides.some((stride) => stride > 1);
  const pointwise = size === filters * channels;
  return Math.min(channels, filters) <= 16 || (pointwise && channels <= 32) || epilogueOf(op).clamp === 'relu6';
}

function productFamilies(gpu: Gpu, body: Graph, specialised: boolean, workspaceLimit: number): Family[] {
  const [product] = body.outputs;
  const generated = (offers: Offer[], tries: number): Family => ({
    name: 'generated',
    tries,
    offers: () => immediately(() => offers),
  });
  const cudnn = cudnnFamilies(gpu, product, specialised);
  const depthwise = depthwiseOffers(product, specialised);
  // cuDNN's fused engines for a depthwise convolution are far slower than its bare ones, and slow to build.
  if (depthwise.length > 0) return [generated(depthwise, depthwise.length), ...cudnn.slice(-1)];

  const direct = [...cublasFamilies(gpu, product, specialised, workspaceLimit), ...cudnn];
  const patches = patchFamilies(gpu, product, specialised, workspaceLimit);
  const tiled = tiledOffers(gpu, product, specialised);
  if (tiled.length > 0) {
    // Its first guess needs no scratch, and patches need much.
    return [...direct, generated(tiled, cudnn.length === 0 || isThin(product) ? tiled.length : 0), ...patches];
  }
  const tries = multiplicationsOf(product) <= MOST_GENERATED_WORK ? 1 : 0;
  const plain = generatedFamily(body, specialised, tries);
  const { op, inputs } = product;
  const multiplies = op.kind === 'conv' && op.groups > 1 && inputs[1].shape.at(-1) === 1;
  return multiplies ? [{ ...plain, tries: 1 }, ...direct] : [...direct, ...patches, plain];
}

/** The families of candidates for a step that has rivals, best guess first. */
export function familiesFor(gpu: Gpu, body: Graph, specialised: boolean, workspaceLimit = 2 ** 30): Family[] {
  const [{ op }] = body.outputs;
  if (isProduct(op)) return productFamilies(gpu, body, specialised, workspaceLimit);
  if (matvecsIn(body).length > 0) return [matvecFamily(body)];
  const generated = generatedFamily(body, specialised, 1);
  if (op.kind === 'attend') return [generated, cudnnAttention(gpu, body, specialised)];
  const layer = familyOfOne('cuDNN', 1, () => layerCandidate(gpu, body));
  return op.kind === 'lstm' ? [layer] : [generated, layer];
}
