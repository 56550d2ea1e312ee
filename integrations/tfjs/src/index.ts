import { registerKernels } from './kernels/index.js';
import { registerSinter } from './registration.js';

export type { RuntimeStats, Settings } from '@sinter/runtime';
export { configure, stats, synchronize, warmup } from './controls.js';

registerKernels();
registerSinter();
