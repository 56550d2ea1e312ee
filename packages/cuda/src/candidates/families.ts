// Which candidates each kind of step has, and which of them are worth timing.

import {
  byteLengthOf,
  type ContractionOp,
  contractionIn,
  epilogueOf,
  type Graph,
  isByteContraction,
  isContraction,
  isFloat,
  type Value,
} from '@sinter/core';
import type { Gpu } from '../gpu.js';
import { matvecsIn } from '../kernels/matvec.js';
import { cudnnAttention, suitsCudnnAttention } from './attention.js';
import { cudnnAttentionGradient } from './attention-gradient.js';
import type { Family } from './candidate.js';
import { cublasFamilies, im2colFamilies } from './cublas.js';
import { cudnnFamilies } from './cudnn.js';
import {
  depthwiseFamilies,
  familyOfOne,
  gemmFamilies,
  generatedFamily,
  haloFamilies,
  matvecFamilies,
  tiledFamilies,
} from './generated.js';
import { layerCandidate, layerOf } from './layers.js';
import { Stages } from './stages.js';

/** Beyond this many multiplications a generated contraction cannot win, and takes too long to time. */
const MAX_GENERATED_WORK = 2 ** 26;
/** Unless each result has so few that it is bound by memory. */
const MAX_SHORT_SUM = 4;
/** Up to this many in all, it may beat even a kernel on Tensor Cores. */
const MAX_TINY_WORK = 2 ** 22;
/** Each tile of a kernel costs a compilation to try. */
const GEMM_TRIES = 4;

function multiplicationsOf(contraction: Value): number {
  const op = contraction.op as ContractionOp;
  const [a, b] = contraction.inputs;
  if (op.kind === 'matmul') return contraction.size * a.shape[op.transposeA ? 1 : 2];
  const [y, filter] = op.kind === 'conv' ? [contraction, b] : op.kind === 'convData' ? [a, b] : [b, contraction];
  return (y.size * filter.size) / filter.shape[0];
}

/** A step's contraction, unless its type is one that only the plainest kernel multiplies. */
export function fastContractionIn(body: Graph): Value | undefined {
  const contraction = contractionIn(body);
  return contraction && (isFloat(contraction.dtype) || isByteContraction(contraction)) ? contraction : undefined;
}

/** A smaller matrix would be timed in the cache, where no token finds it. */
const hasLargeMatvec = ({ info }: Gpu, body: Graph): boolean =>
  matvecsIn(body).length > 0 && Math.max(...body.parameters.map(byteLengthOf)) >= info.l2Cache / 2;

/** Whether a step has more than one candidate. */
export const hasCandidates = (gpu: Gpu, body: Graph): boolean =>
  fastContractionIn(body) !== undefined ||
  hasLargeMatvec(gpu, body) ||
  (gpu.versions.cudnn !== undefined &&
    (body.outputs[0].op.kind === 'attentionGradient' || layerOf(body) !== undefined || suitsCudnnAttention(body)));

/** Whether the tiled kernel may beat the libraries. It has the advantage if it spares them a second kernel. */
function isThin(contraction: Value, hasEpilogue: boolean): boolean {
  const op = contraction.op as ContractionOp;
  const { shape, size } = contraction.inputs[1];
  const [channels, filters] = [shape[shape.length - 1], shape[0]];
  if (op.kind === 'convData') return op.strides.some((stride) => stride > 1);
  const isPointwise = size === filters * channels && channels <= (hasEpilogue ? 48 : 32);
  return Math.min(channels, filters) <= 16 || isPointwise || epilogueOf(op).clamp === 'relu6';
}

/** On these cuDNN is much slower than our kernels, and loading its own holds up requests. */
const isUsualDepthwise = ({ op, rank, inputs: [, filter] }: Value): boolean =>
  op.kind === 'conv' && rank === 4 && filter.size <= 7 * 7 * filter.shape[0];

function contractionFamilies(gpu: Gpu, body: Graph, contraction: Value, specialised: boolean, limit: number): Family[] {
  const [alone, finishing] = [false, true].map((finishes) => new Stages(body, finishes, specialised));
  const [bare] = alone.inner.outputs;
  const [ofLibrary, ofKernel] = [alone, finishing].map(
    (stages) => (families: readonly Family[]) => families.map((family) => stages.around(family)),
  );
  const cudnn = ofLibrary(cudnnFamilies(gpu, bare, specialised));
  const depthwise = ofKernel(depthwiseFamilies(finishing.inner, bare, specialised));
  if (depthwise.length > 0) {
    // cuDNN's fused engines for a depthwise convolution are far slower than its bare ones, and slow to build.
    const others = cudnn.slice(-1).map((family) => (isUsualDepthwise(bare) ? { ...family, tries: 0 } : family));
    return [...depthwise, ...others];
  }

  const direct = [...ofLibrary(cublasFamilies(gpu, bare, specialised, limit)), ...cudnn];
  const im2col = ofLibrary(im2colFamilies(gpu, bare, specialised, limit));
  const hasEpilogue = !isContraction(body.outputs[0].op);
  const isJoined = hasEpilogue || contraction.inputs[0].op.kind !== 'parameter' || isByteContraction(bare);
  const gemm = gemmFamilies(gpu, body, bare, specialised, isJoined ? GEMM_TRIES : 0);
  const tries = multiplicationsOf(bare) <= Math.max(MAX_GENERATED_WORK, MAX_SHORT_SUM * bare.size) ? 1 : 0;
  const plain = generatedFamily(body, specialised, tries);
  // A library writes out sums that are four times the result, and has no INT8 convolution.
  if (isByteContraction(bare))
    return bare.op.kind === 'conv' ? [...gemm, ...direct, ...im2col, plain] : [...direct, ...gemm, plain];

  const isWorthTrying = cudnn.length === 0 || isThin(bare, hasEpilogue);
  const tiled = ofKernel(tiledFamilies(gpu, finishing.inner, bare, specialised, isWorthTrying ? Infinity : 0));
  const tuned = [...gemm, ...haloFamilies(gpu.info, body, contraction)];
  // Its first guess needs no scratch, and im2col needs much.
  if (tiled.length > 0)
    return [...direct, ...tiled, ...im2col, ...tuned, ...(multiplicationsOf(bare) <= MAX_TINY_WORK ? [plain] : [])];
  const { op, inputs } = bare;
  const multiplies = op.kind === 'conv' && op.groups > 1 && inputs[1].shape.at(-1) === 1;
  return multiplies ? [{ ...plain, tries: 1 }, ...direct] : [...direct, ...im2col, plain, ...tuned];
}

/** The families of candidates for a step that has several, best guess first. */
export function familiesFor(gpu: Gpu, body: Graph, specialised: boolean, workspaceLimit = 2 ** 30): Family[] {
  const [contraction, [{ op }]] = [contractionIn(body), body.outputs];
  if (contraction) return contractionFamilies(gpu, body, contraction, specialised, workspaceLimit);
  if (matvecsIn(body).length > 0) return matvecFamilies(body);
  const generated = generatedFamily(body, specialised, 1);
  if (op.kind === 'attend') return [generated, cudnnAttention(gpu, body, specialised)];
  if (op.kind === 'attentionGradient') return [generated, cudnnAttentionGradient(gpu, body, specialised)];
  const layer = familyOfOne('cuDNN', 1, () => layerCandidate(gpu, body));
  return op.kind === 'lstm' ? [layer] : [generated, layer];
}
