export type { CompiledFunction } from './compiled-function.js';
export { pin, unpin } from './ledger.js';
export * from './parallel/index.js';
export { Runtime, type RuntimeStats, type TimedStepReport } from './runtime.js';
export { configure, findRuntime, referenceRuntime, runtimeOf, whyNoGpu } from './runtimes.js';
export { currentPolicy, type SettingChanges, type Settings, settings, settingsWith } from './settings.js';
export { type Holder, Shared } from './shared.js';
export type { Recording } from './tracer.js';
