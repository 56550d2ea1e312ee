import { registerKernels } from './kernels/index.js';
import { registerSinter } from './registration.js';
import { installTraining } from './training.js';

export type { RuntimeStats, Settings } from '@sinter/runtime';
export { configure, stats, synchronize, warmup } from './controls.js';
export { type ExplainedModel, explain, type LayerReport } from './explain.js';

registerKernels();
registerSinter();
installTraining();

export * from './parallel.js';
