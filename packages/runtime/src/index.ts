export { memory, resetPeakMemory, trim } from './controls.js';
export { type DeviceName, devices, type ListedDevice, runtimeNamed, withDevice } from './devices.js';
export { MIN_ASYNC_BYTES } from './evaluation/admission.js';
export { pin, unpin } from './evaluation/ledger.js';
export { failureOf, RunStatus, type StatusLink } from './evaluation/status.js';
export { clearAbandoned, draftIn, writeDraft, writerTag } from './files/drafts.js';
export { linkTargetOf, pathWithin } from './files/paths.js';
export {
  type Elements,
  type Foreign,
  type Frontend,
  isResident,
  type Nest,
  type Resident,
  unnest,
} from './frontend.js';
export { logModel, type NodeCounts } from './profiling/model-log.js';
export type { Peak } from './profiling/peak.js';
export type { Profile, ProfiledStep, TimedStepReport } from './profiling/profile.js';
export type { CacheLoop, CacheVersion } from './programs/cache-loop.js';
export type { CompiledFunction } from './programs/compiled-function.js';
export { type Call, GraphPrograms, type Served, type TracedGraph } from './programs/graph-programs.js';
export type { OpenFunction, OpenTrace } from './programs/open-function.js';
export type { GraphFamily } from './programs/recorded-graphs.js';
export { type Element, SizeEvaluator } from './programs/size-evaluator.js';
export { atOnce, type FoundInputs, type Recording, type Traceable } from './programs/tracer.js';
export { Runtime, type RuntimeStats } from './runtime.js';
export { configure, findRuntime, findRuntimeAsync, referenceRuntime, runtimeOf, whyNoGpu } from './runtimes.js';
export { currentPolicy, type SettingChanges, type Settings, settings, settingsWith } from './settings.js';
export { collectGarbage, collectingWhenFull, finaliseSoon, type Handle, release, watch } from './storage/collector.js';
export { type Holder, Shared } from './storage/shared.js';
export type { Storage } from './storage/storage.js';
export { copyBytes, filled, keptOnHost, placeOf, transfer, verified } from './storage/transfers.js';
export { checkWhole, LONGEST_DELAY_MS } from './whole-numbers.js';
