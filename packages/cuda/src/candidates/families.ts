import { type Graph, isFloat, isProduct, type ProductOp, type Value } from '@sinter/core';
import type { Gpu } from '../gpu.js';
import { kernelsFor } from '../kernels/index.js';
import type { Candidate, Family } from './candidate.js';
import { cublasLibrary } from './cublas.js';
import { cudnnLibrary } from './cudnn.js';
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

/** Whether a library has anything to offer for this step. */
export const hasRivals = ({ outputs: [value] }: Graph): boolean => isProduct(value.op) && isFloat(value.dtype);

/** The families of candidates for a product of floats, best guess first. One of them needs no library. */
export function familiesFor(gpu: Gpu, body: Graph, specialised: boolean): Family[] {
  const [product] = body.outputs;
  const { op } = product;
  const libraries = [cublasLibrary(gpu, product), cudnnLibrary(gpu, product)].filter(
    (library) => library !== undefined,
  );
  const families = libraries.flatMap((library) => libraryFamilies(gpu, product, library, specialised));
  // cuDNN's fused engines for a depthwise convolution are far slower than a plain kernel.
  const depthwise = op.kind === 'conv' && op.groups > 1 && product.inputs[1].shape.at(-1) === 1;
  const generated: Family = {
    name: 'generated',
    tries: depthwise || multiplicationsOf(product) <= MOST_GENERATED_WORK ? 1 : 0,
    offers() {
      const candidate = generatedCandidate(body, specialised);
      return [{ name: candidate.name, build: () => candidate }];
    },
  };
  return depthwise ? [generated, ...families] : [...families, generated];
}
