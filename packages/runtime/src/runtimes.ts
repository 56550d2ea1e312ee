import {
  Background,
  type Coroutine,
  type Device,
  isOutOfMemory,
  messageOf,
  SinterError,
  type Value,
} from '@sinter/core';
import { ReferenceDevice } from '@sinter/cpu';
import { openCudaDevice } from '@sinter/cuda';
import { Runtime } from './runtime.js';
import { type SettingChanges, type Settings, settings, settingsWith, storeSettings } from './settings.js';

/** One runtime for each device, shared by all frontends. */
const runtimes = new Map<string, Runtime>();
/** The GPUs that are being opened, by their runtimes' names. */
const opening = new Map<string, Background<Runtime>>();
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

function* openGpu(name: string, index: number, { cacheDir, libraryPath, emulate }: Settings): Coroutine<Runtime> {
  try {
    const device = yield* openCudaDevice({ index, cacheDir, libraryPath, emulate, cudnn: settings().cudnn });
    return open(name, () => device);
  } finally {
    opening.delete(name);
  }
}

/** The runtime if it is at hand, or else the work of opening it, which all who ask meanwhile share. */
function lookFor(chosen: Settings): Runtime | Background<Runtime> | undefined {
  const [hardware, stream = 0] = chosen.device.split('/');
  const suffix = Number(stream) > 0 ? `/${Number(stream)}` : '';
  if (hardware === 'cpu') return open(`cpu${suffix}`, () => new ReferenceDevice());
  if (chosen.device === 'auto' && noGpuCause !== undefined) return undefined;
  const index = Number(hardware.split(':')[1] ?? 0);
  const name = `cuda:${index}${suffix}`;
  if (!runtimes.has(name) && !opening.has(name)) opening.set(name, new Background(openGpu(name, index, chosen)));
  return runtimes.get(name) ?? opening.get(name);
}

function doWithoutGpu({ device }: Settings, error: unknown): undefined {
  const isMistake = error instanceof SinterError && error.code === 'INVALID_SETTING';
  if (device !== 'auto' || isMistake || isOutOfMemory(error)) throw error;
  if (noGpuCause !== undefined) return undefined;
  noGpuCause = messageOf(error);
  process.emitWarning(`Sinter is running without a GPU: ${noGpuCause}`, { code: 'SINTER_NO_GPU' });
  return undefined;
}

/**
 * The runtime of the device that `chosen` names. With `auto` and no usable GPU it warns once and gives nothing, and the
 * frontend takes its own CPU path.
 */
export function findRuntime(chosen: Settings = settings()): Runtime | undefined {
  const found = lookFor(chosen);
  try {
    return found instanceof Background ? found.finish() : found;
  } catch (error) {
    return doWithoutGpu(chosen, error);
  }
}

/** As `findRuntime`, with the event loop free while the GPU is opened. */
export async function findRuntimeAsync(chosen: Settings = settings()): Promise<Runtime | undefined> {
  const found = lookFor(chosen);
  try {
    return found instanceof Background ? await found.result() : found;
  } catch (error) {
    return doWithoutGpu(chosen, error);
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
  if (Object.keys(changes).length === 0) return structuredClone(next);
  for (const runtime of runtimes.values()) runtime.flush();
  try {
    for (const { device } of runtimes.values()) device.configure(next);
  } catch (error) {
    for (const { device } of runtimes.values()) device.configure(settings());
    throw error;
  }
  storeSettings(next);
  return structuredClone(next);
}
