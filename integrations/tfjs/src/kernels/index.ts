import { type KernelTable, lowered, numbersOnly, registerTensorKernel } from '../kernel.js';
import { ACTIVATIONS } from './activations.js';
import { ARITHMETIC } from './arithmetic.js';
import { CONVOLUTIONS } from './convolution.js';
import { ALIASES, LAYOUT } from './layout.js';
import { NORMALIZATION } from './normalization.js';
import { POOLING } from './pooling.js';
import { PRODUCTS } from './products.js';
import { REDUCTIONS } from './reductions.js';
import { SOURCES } from './sources.js';

const LOWERINGS: KernelTable = {
  ...ACTIVATIONS,
  ...ARITHMETIC,
  ...CONVOLUTIONS,
  ...LAYOUT,
  ...NORMALIZATION,
  ...POOLING,
  ...PRODUCTS,
  ...REDUCTIONS,
  ...SOURCES,
};

export function registerKernels(): void {
  for (const [name, kernel] of Object.entries(ALIASES)) registerTensorKernel(name, kernel);
  for (const [name, lowering] of Object.entries(LOWERINGS)) {
    registerTensorKernel(name, lowered(name, lowering, numbersOnly(name)));
  }
}
