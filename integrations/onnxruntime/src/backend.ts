import { setTimeout } from 'node:timers/promises';
import { type EngineOptions, invalid, SinterError } from '@sinter/core';
import { startOrt } from '@sinter/native';
import {
  collectingWhenFull,
  findRuntimeAsync,
  type Runtime,
  type SettingChanges,
  type Settings,
  settingsWith,
  whyNoGpu,
} from '@sinter/runtime';
import type { Backend, InferenceSession } from 'onnxruntime-node';
import { checkCopies, loadedCopies } from './copies.js';
import { createCpuHandler } from './cpu-handler.js';
import { createDeviceHandler } from './device-handler.js';
import type { Handler, OnnxRuntime } from './handler.js';
import { enginesOf, keptNodesOf, OutputLocations, severityOf } from './options.js';

/** The other settings are the whole process's. */
const SESSION_SETTINGS = [
  'device',
  'precision',
  'strict',
  'algorithm',
  'workspaceLimit',
  'deterministic',
  'cudnn',
  'fusion',
  'replay',
  'checkRange',
  'memoryLimit',
] as const;

/** An entry of `executionProviders`. Each setting that it leaves out is the process's. */
export interface ProviderOptions extends Pick<SettingChanges, (typeof SESSION_SETTINGS)[number]> {
  readonly name: 'sinter';
  /** Which GPU to use. */
  readonly deviceId?: number;
  /** Outputs whose names match stay on the device, unless `preferredOutputLocation` places them. */
  readonly keepOnDevice?: RegExp;
  /** Outputs on the host whose names match are computed only when their `data` is first read, which blocks. */
  readonly computeOnRead?: RegExp;
  /** Settings for single Conv and ConvTranspose nodes, by their names in `explain`. */
  readonly convolutions?: Readonly<Record<string, EngineOptions>>;
  /** Nodes that compute in float32 whatever the precision or the model's type, by their names in `explain`. */
  readonly keepFloat32?: string | RegExp | readonly (string | RegExp)[];
}

function settingsFor(entry: ProviderOptions): Settings {
  const { name, keepOnDevice, computeOnRead, convolutions, keepFloat32, deviceId, ...changes } = entry;
  const chosen = settingsWith(changes);
  const shared = Object.keys(changes).find((name) => !SESSION_SETTINGS.some((own) => own === name));
  if (shared) throw new SinterError('INVALID_SETTING', `${shared} is a setting of the whole process: use configure`);
  if (deviceId === undefined) return chosen;
  if (!Number.isInteger(deviceId) || deviceId < 0) {
    throw new SinterError('INVALID_SETTING', `deviceId must be a whole number, zero or more, not '${deviceId}'`);
  }
  // `auto` already means the first GPU, and keeps its way of doing without one.
  const stands = chosen.device === 'cpu' || (chosen.device === 'auto' && deviceId === 0);
  return stands ? chosen : { ...chosen, device: `cuda:${deviceId}` };
}

const handlers = new WeakSet<Handler>();

/** A machine that has no GPU says so sooner than this. */
const PROBE_MILLISECONDS = 10;

/** Calls `create` for the device that the settings name, without waiting for it to open. With no GPU it gives nothing. */
async function onDevice(
  ort: OnnxRuntime,
  chosen: Settings,
  create: (runtime: Promise<Runtime>) => Promise<Handler>,
): Promise<Handler | undefined> {
  // Started later, it would hold up the event loop while another thread loads NVIDIA's libraries.
  const canOverlap = whyNoGpu() === undefined && startOrt(severityOf(ort.env.logLevel));
  const opening = findRuntimeAsync(chosen);
  const probe = canOverlap ? [setTimeout(PROBE_MILLISECONDS, 'opening' as const, { ref: false })] : [];
  const found = await Promise.race([opening, ...probe]);
  if (found !== 'opening') return found && collectingWhenFull(found, () => create(Promise.resolve(found)));
  try {
    return await create(
      opening.then((runtime) => runtime ?? Promise.reject(new SinterError('NO_GPU', `${whyNoGpu()}`))),
    );
  } catch (error) {
    if (await opening) throw error;
    return undefined;
  }
}

function createBackend(ort: OnnxRuntime): Backend {
  async function create(model: string | Uint8Array, options: InferenceSession.SessionOptions): Promise<Handler> {
    // ONNX Runtime has removed every entry but ours.
    const [given = 'sinter'] = options.executionProviders ?? [];
    const entry = (typeof given === 'string' ? { name: given } : given) as ProviderOptions;
    const chosen = settingsFor(entry);
    const locations = new OutputLocations(options.preferredOutputLocation, entry.keepOnDevice, entry.computeOnRead);
    const engines = enginesOf(entry.convolutions);
    const kept = keptNodesOf(entry.keepFloat32);
    const choices = { settings: chosen, engines, kept, locations };
    const handler = await onDevice(ort, chosen, (runtime) =>
      createDeviceHandler(ort, model, options, runtime, choices),
    );
    if (handler) return handler;
    const cause = whyNoGpu() as string;
    if (chosen.strict)
      throw new SinterError('NO_GPU', `The model would run on the CPU, which strict forbids: ${cause}`);
    return createCpuHandler(ort, model, options, { cause, precision: chosen.precision });
  }

  return {
    // An error here would only be logged, and the next provider taken in silence. So the work waits for a session.
    async init() {},
    async createInferenceSessionHandler(model, options = {}) {
      const handler = await create(model, options);
      handlers.add(handler);
      return handler;
    },
  };
}

const registered = new WeakSet<OnnxRuntime['registerBackend']>();

/**
 * Adds the execution provider `sinter` to onnxruntime-node. Only sessions that name it first in `executionProviders`
 * use it. Calling this again does nothing.
 */
export function register(ort: OnnxRuntime): void {
  if (typeof ort?.registerBackend !== 'function') invalid('register', "it takes the module 'onnxruntime-node'");
  if (!registered.has(ort.registerBackend)) checkCopies(loadedCopies());
  addProvider(ort);
}

/** As `register`, for a copy of onnxruntime-node that is known to be supported. */
export function addProvider(ort: OnnxRuntime): void {
  if (registered.has(ort.registerBackend)) return;
  // A negative priority keeps it from sessions that name no provider.
  ort.registerBackend('sinter', createBackend(ort), -1);
  registered.add(ort.registerBackend);
}

/** InferenceSession has no public way to reach its handler. */
export function findHandler(session: InferenceSession | undefined): Handler | undefined {
  const handler = (session as unknown as { handler: Handler } | undefined)?.handler;
  return handler && handlers.has(handler) ? handler : undefined;
}

export function handlerOf(op: string, session: InferenceSession | undefined): Handler {
  const handler = findHandler(session);
  if (handler) return handler;
  throw new SinterError('INVALID_ARGUMENT', `${op}: the session was not created with 'sinter' as its first provider`);
}
