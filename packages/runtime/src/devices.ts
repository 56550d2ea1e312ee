import { listGpus } from '@sinter/cuda';
import type { Runtime } from './runtime.js';
import { findRuntime, referenceRuntime } from './runtimes.js';
import { type Settings, settings, settingsWith, storeSettings } from './settings.js';

/** A device's name, as the setting `device` takes it and as a tensor's `device` gives it. */
export type DeviceName = Settings['device'] | (string & {});

/** A device that tensors can be placed on. */
export interface ListedDevice {
  /** `cuda:N`, where N counts the GPUs that `CUDA_VISIBLE_DEVICES` leaves; or `cpu`, the reference device. */
  readonly name: DeviceName;
  /** `cpu` is the reference device. */
  readonly kind: 'cpu' | 'cuda';
  /** The hardware, for people. */
  readonly description: string;
  /** A GPU's memory in bytes. */
  readonly memory?: number;
}

/** The GPUs that can be seen, and then the reference device. It takes no memory on any of them. */
export const devices = (): ListedDevice[] => [
  ...listGpus().map(
    ({ name, memory }, i): ListedDevice => ({ name: `cuda:${i}`, kind: 'cuda', description: name, memory }),
  ),
  { name: 'cpu', kind: 'cpu', description: referenceRuntime().device.description },
];

export const runtimeNamed = (device: DeviceName): Runtime =>
  findRuntime(settingsWith({ device: String(device) as Settings['device'] })) ?? referenceRuntime();

/** Calls `work` with another device as the current one. */
export function withDevice<Result>(name: DeviceName, work: () => Result): Result {
  const outer = settings().device;
  storeSettings({ ...settings(), device: runtimeNamed(name).name as Settings['device'] });
  try {
    return work();
  } finally {
    storeSettings({ ...settings(), device: outer });
  }
}
