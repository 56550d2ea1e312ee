import { type Graph, isFloat, isProduct, type ProductOp, type Value } from '@sinter/core';
import type { Gpu } from '../gpu.js';
import { kernelsFor } from '../kernels/index.js';
import type { Candidate, Family, Offer } from './candidate.js';
import { cublasLibrary } from './cublas.js';
import { cudnnLibrary } from './cudnn.js';
import { layerCandidate, layerOf } from './layers.js';
import { libraryFamilies } from './library.js';

/** Beyond this many multiplications a generated product cannot win, and takes too long to time. */
const MOST_GENERATED_WORK = 2 ** 26;

export function generatedCandidate(body: Graph, specialised: boolean): Candidate {
  return {
    engine: 'generated',
    name: `generated ${specialised ? 'specialised' : 'general'}`,
    ...kernelsFor(body, specialised),
  };
}

function multiplicationsOf(product: Value): number {
  const op = product.op as ProductOp;
  const [a, b] = product.inputs;
  if (op.kind === 'matmul') return product.size * a.shape[op.transposeA ? 1 : 2];
  const [y, filter] = op.kind === 'conv' ? [product, b] : op.kind === 'convData' ? [a, b] : [b, product];
  return (y.size * filter.size) / filter.shape[0];
}

const isLibraryProduct = ({ op, dtype, inputs }: Value): boolean =>
  isProduct(op) && (isFloat(dtype) || (dtype === 'int32' && inputs[0].dtype === 'int8'));

/** Whether a library has anything to offer for this step. */
export const hasRivals = (gpu: Gpu, body: Graph): boolean =>
  isLibraryProduct(body.outputs[0]) || (gpu.versions.cudnn !== undefined && layerOf(body) !== undefined);

function familyOfOne(name: string, tries: number, build: () => Candidate): Family {
  const offers = (): Offer[] => {
    const candidate = build();
    return [{ name: candidate.name, build: () => candidate }];
  };
  return { name, tries, offers };
}

/** The families of candidates for a step that has rivals, best guess first. */
export function familiesFor(gpu: Gpu, body: Graph, specialised: boolean): Family[] {
  const [value] = body.outputs;
  const { op } = value;
  const generated = (tries: number): Family =>
    familyOfOne('generated', tries, () => generatedCandidate(body, specialised));
  if (!isProduct(op)) {
    const layer = familyOfOne('cuDNN', 1, () => layerCandidate(gpu, body));
    return op.kind === 'lstm' ? [layer] : [generated(1), layer];
  }
  const libraries = [cublasLibrary(gpu, value), cudnnLibrary(gpu, value)].filter((library) => library !== undefined);
  const families = libraries.flatMap((library) => libraryFamilies(gpu, value, library, specialised));
  // cuDNN's fused engines for a depthwise convolution are far slower than a plain kernel.
  if (op.kind === 'conv' && op.groups > 1 && value.inputs[1].shape.at(-1) === 1) return [generated(1), ...families];
  return [...families, generated(multiplicationsOf(value) <= MOST_GENERATED_WORK ? 1 : 0)];
}
