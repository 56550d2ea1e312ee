import { type Device, isOutOfMemory, messageOf, SinterError, type Value } from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { openCudaDevice } from '@sinter/cuda';
import { Runtime } from './runtime.js';
import { type SettingChanges, type Settings, settings, settingsWith, storeSettings } from './settings.js';

/** One runtime for each device, shared by all faces. */
const runtimes = new Map<string, Runtime>();
let noGpuCause: string | undefined;

function open(name: string, create: () => Device): Runtime {
  const known = runtimes.get(name);
  if (known) return known;
  const device = create();
  device.configure(settings());
  const runtime = new Runtime(device, undefined, name);
  runtimes.set(name, runtime);
  return runtime;
}

export const openRuntimes = (): Runtime[] => [...runtimes.values()];

export const referenceRuntime = (): Runtime => open('cpu', () => new ReferenceDevice());

/**
 * The runtime of the device that `chosen` names. With `auto` and no usable GPU it warns once and gives nothing, and the
 * face takes its own CPU path.
 */
export function findRuntime(chosen: Settings = settings()): Runtime | undefined {
  const { device, cacheDir, libraryPath } = chosen;
  const [hardware, stream = 0] = device.split('/');
  const suffix = Number(stream) > 0 ? `/${Number(stream)}` : '';
  if (hardware === 'cpu') return open(`cpu${suffix}`, () => new ReferenceDevice());
  if (device === 'auto' && noGpuCause !== undefined) return undefined;
  const index = Number(hardware.split(':')[1] ?? 0);
  try {
    return open(`cuda:${index}${suffix}`, () =>
      openCudaDevice({ index, cacheDir, libraryPath, cudnn: settings().cudnn }),
    );
  } catch (error) {
    if (device !== 'auto' || isOutOfMemory(error)) throw error;
    noGpuCause = messageOf(error);
    process.emitWarning(`Sinter is running without a GPU: ${noGpuCause}`, { code: 'SINTER_NO_GPU' });
    return undefined;
  }
}

/** Why `auto` found no GPU, once it has looked. */
export const whyNoGpu = (): string | undefined => noGpuCause;

/** The runtime that a held value belongs to. */
export function runtimeOf(value: Value): Runtime {
  for (const runtime of runtimes.values()) if (runtime.owns(value)) return runtime;
  throw new SinterError('INVALID_ARGUMENT', 'the value is not held by any runtime');
}

/**
 * Changes settings for the whole process, and returns them all. Work that is already recorded keeps the old ones, and
 * tensors stay on the device where they were made.
 */
export function configure(changes: SettingChanges = {}): Settings {
  const next = settingsWith(changes);
  if (Object.keys(changes).length === 0) return next;
  for (const runtime of runtimes.values()) runtime.boundary();
  try {
    for (const { device } of runtimes.values()) device.configure(next);
  } catch (error) {
    for (const { device } of runtimes.values()) device.configure(settings());
    throw error;
  }
  storeSettings(next);
  return { ...next };
}
