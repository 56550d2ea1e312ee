import { SinterError } from '@sinter/core';
import { findRuntime, type Settings, settings, settingsWith, whyNoGpu } from '@sinter/runtime';
import type { Backend, InferenceSession } from 'onnxruntime-node';
import { createCpuHandler } from './cpu-handler.js';
import { createDeviceHandler } from './device-handler.js';
import type { Handler, OnnxRuntime } from './handler.js';

/** An entry of `executionProviders`. Each setting that it leaves out is the process's. */
export interface ProviderOptions extends Partial<Pick<Settings, 'device' | 'precision' | 'strict'>> {
  readonly name: 'sinter';
  /** Which GPU to use. */
  readonly deviceId?: number;
}

function settingsFor(entry: string | ProviderOptions): Settings {
  if (typeof entry === 'string') return settings();
  const { name: _, deviceId, ...changes } = entry;
  const chosen = settingsWith(changes);
  if (deviceId === undefined) return chosen;
  if (!Number.isInteger(deviceId) || deviceId < 0) {
    throw new SinterError('INVALID_SETTING', `deviceId must be a whole number, zero or more, not '${deviceId}'`);
  }
  // `auto` already means the first GPU, and keeps its way of doing without one.
  const stands = chosen.device === 'cpu' || (chosen.device === 'auto' && deviceId === 0);
  return stands ? chosen : { ...chosen, device: `cuda:${deviceId}` };
}

const handlers = new WeakSet<Handler>();

export function createBackend(ort: OnnxRuntime): Backend {
  async function create(model: string | Uint8Array, options: InferenceSession.SessionOptions): Promise<Handler> {
    // ONNX Runtime has removed every entry but ours.
    const chosen = settingsFor((options.executionProviders?.[0] ?? 'sinter') as string | ProviderOptions);
    const runtime = findRuntime(chosen);
    if (runtime) return createDeviceHandler(ort, model, options, runtime, chosen);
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

/** InferenceSession has no public way to reach its handler. */
export function handlerOf(op: string, session: InferenceSession): Handler {
  const handler = (session as unknown as { handler: Handler } | undefined)?.handler;
  if (handler && handlers.has(handler)) return handler;
  throw new SinterError('INVALID_ARGUMENT', `${op}: the session was not created with 'sinter' as its first provider`);
}
