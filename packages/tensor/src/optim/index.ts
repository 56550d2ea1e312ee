export { Accumulator } from './accumulator.js';
export * from './adamw.js';
export { clipByNorm, globalNorm } from './clipping.js';
export * from './loss-scaler.js';
export type { Gradients, Trainable } from './named.js';
export type { Optimizer, OptimizerOptions, PerParameter } from './optimizer.js';
export { cosineDecay, type DecayOptions, linearDecay, type Schedule, stepDecay, warmup } from './schedules.js';
export * from './sgd.js';
