export * from './adamw.js';
export { clipByNorm, globalNorm } from './clipping.js';
export * from './loss-scaler.js';
export type { Gradients, Optimizer, OptimizerOptions, Trainable } from './optimizer.js';
export * from './schedules.js';
export * from './sgd.js';
