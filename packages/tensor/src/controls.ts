export type { RuntimeStats, Settings, TimedStepReport } from '@sinter/runtime';
export { configure, type DeviceInfo, device, explain, profile, stats, synchronize } from './device.js';
