import type { CastAttrs, FillAttrs } from '@tensorflow/tfjs-core';
import {
  type KernelTable,
  type Lowering,
  lowered,
  numbersOnly,
  recordedWhole,
  registerTensorKernel,
  type TensorKernel,
} from '../kernel.js';
import { ACTIVATIONS } from './activations.js';
import { ARITHMETIC } from './arithmetic.js';
import { COMPLEX, complexFormOf } from './complex.js';
import { CONVOLUTIONS } from './convolution.js';
import { HOST_KERNELS, onHost, STRINGS } from './host.js';
import { INDEXING } from './indexing.js';
import { ALIASES, LAYOUT } from './layout.js';
import { MATMULS } from './matmuls.js';
import { NORMALIZATION } from './normalization.js';
import { POOLING } from './pooling.js';
import { REDUCTIONS } from './reductions.js';
import { RESIZING } from './resize.js';
import { SOURCES } from './sources.js';
import { WARPING } from './warping.js';

/** Kernels with so many nodes or so much geometry that finding their recording beats making it. */
const whole = (table: KernelTable): KernelTable =>
  Object.fromEntries(Object.entries(table).map(([name, lowering]) => [name, recordedWhole(name, lowering)]));

const LOWERINGS: KernelTable = {
  ...ACTIVATIONS,
  ...ARITHMETIC,
  ...whole(CONVOLUTIONS),
  ...INDEXING,
  ...LAYOUT,
  ...whole(NORMALIZATION),
  ...whole(POOLING),
  ...whole(MATMULS),
  ...REDUCTIONS,
  ...whole(RESIZING),
  ...SOURCES,
  ...WARPING,
};

/** Serves each dtype: numbers by the lowering, complex numbers by its complex form, and strings on the host. */
function kernelFor(name: string, lowering: Lowering): TensorKernel {
  const forStrings = onHost(name, STRINGS);
  const forComplex = complexFormOf(name, lowering) ?? numbersOnly(name);
  const kernel = lowered(name, lowering, (tensors, attrs, backend) => {
    const hasStrings = Object.values(tensors).some((tensor) => tensor?.dtype === 'string');
    return (hasStrings ? forStrings : forComplex)(tensors, attrs, backend);
  });
  if (name !== 'Cast' && name !== 'Fill') return kernel;
  // These two take the dtype of their result from an attribute.
  return (tensors, attrs, backend) => {
    const { dtype, value } = attrs as CastAttrs & FillAttrs;
    if (dtype === 'complex64') return forComplex(tensors, attrs, backend);
    const givesStrings = dtype === 'string' || (!dtype && typeof value === 'string');
    return (givesStrings ? forStrings : kernel)(tensors, attrs, backend);
  };
}

export function registerKernels(): void {
  for (const [name, lowering] of Object.entries(LOWERINGS)) registerTensorKernel(name, kernelFor(name, lowering));
  for (const [name, kernel] of Object.entries({ ...ALIASES, ...COMPLEX })) registerTensorKernel(name, kernel);
  for (const [name, reason] of Object.entries(HOST_KERNELS)) registerTensorKernel(name, onHost(name, reason));
}
