export type { EngineOptions, ErrorCode, MemoryReport } from '@sinter/core';
export type { Peak, Profile, ProfiledStep, RuntimeStats, SettingChanges, Settings } from '@sinter/runtime';
export { memory, resetPeakMemory, trim } from '@sinter/runtime';
export { configure, type DeviceInfo, device, explain, profile, stats, synchronize } from './device.js';
