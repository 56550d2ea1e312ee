import { registerKernels } from './kernels/index.js';
import { trackLayers } from './numerics.js';
import { registerSinter } from './registration.js';
import { installTraining } from './training.js';

export { type EngineOptions, type ErrorCode, type MemoryReport, SinterError } from '@sinter/core';
export type { Peak, Profile, ProfiledStep, RuntimeStats, SettingChanges, Settings } from '@sinter/runtime';
export { memory, resetPeakMemory, trim } from '@sinter/runtime';
export { configure, profile, stats, synchronize, warmup } from './controls.js';
export { keepFloat32, setEngines, withEngines } from './engines.js';
export { type ExplainedModel, explain, type LayerReport } from './explain.js';

registerKernels();
registerSinter();
installTraining();
trackLayers();

export * from './parallel.js';
