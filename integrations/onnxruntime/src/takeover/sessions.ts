// Replaces `InferenceSession.create`, so that a session which does not know of Sinter runs on it.

import { types } from 'node:util';
import { messageOf, printable } from '@sinter/core';
import { findRuntimeAsync, logModel, settings, whyNoGpu } from '@sinter/runtime';
import type { InferenceSession } from 'onnxruntime-node';
import { addProvider, type ProviderOptions } from '../backend.js';
import { explain } from '../controls.js';
import type { OnnxRuntime } from '../handler.js';
import { OUTPUT_OPTIONS } from '../transformers.js';
import { downloadingFeeds, downloadOnRead } from './readable-tensors.js';
import { accelerateCallerOf } from './transformers.js';

type Options = InferenceSession.SessionOptions;
type Create = (...args: unknown[]) => Promise<InferenceSession>;

const isOptions = (arg: unknown): arg is Options => typeof arg === 'object' && arg !== null;

function firstProviderOf({ executionProviders }: Options): { name: string; deviceId?: number } {
  const first = executionProviders?.[0] ?? 'cpu';
  return typeof first === 'string' ? { name: first } : first;
}

/** A model that is given as bytes has no name. */
function labelOf(model: unknown): string {
  if (typeof model === 'string') return model;
  return `an ONNX model of ${(((model as ArrayBuffer).byteLength ?? 0) / 1e6).toFixed(1)} MB`;
}

/** Options can follow an ArrayBuffer's offset only after its length. */
const spanOf = (model: unknown, [offset, length]: readonly number[]): number[] =>
  types.isAnyArrayBuffer(model) && offset !== undefined ? [offset, length ?? model.byteLength - offset] : [];

function logPlacement(label: string, session: InferenceSession): void {
  if (!settings().logModels) return;
  const { device, nodes } = explain(session);
  const onCpu = nodes.flatMap(({ op, provider }) => (provider === 'cpu' ? op : []));
  logModel(label, device, { nodes: nodes.length, onCpu });
}

function whyLeftAlone(options: Options): string | undefined {
  const { name } = firstProviderOf(options);
  if (options.extra?.sinter === 'off') return 'the session opts out';
  if (name !== 'cpu' && name !== 'cuda') return `the session asks for '${name}'`;
  return settings().device === 'auto' && !settings().strict && whyNoGpu() ? 'there is no usable GPU' : undefined;
}

function providerFor(options: Options): ProviderOptions {
  // Under `auto` the provider would make a CPU session of its own, which is not the one that the program asked for.
  const device = settings().device === 'auto' ? 'cuda' : settings().device;
  return { name: 'sinter', device, deviceId: firstProviderOf(options).deviceId, ...OUTPUT_OPTIONS };
}

async function createSession(ort: OnnxRuntime, create: Create, args: unknown[]): Promise<InferenceSession> {
  const [model, ...rest] = args;
  // The options come last, after an ArrayBuffer's offset and length.
  const span = rest.filter((arg) => arg !== undefined && !isOptions(arg));
  const options = rest.find(isOptions) ?? {};
  const isWellFormed = types.isAnyArrayBuffer(model)
    ? span.every((arg) => typeof arg === 'number')
    : span.length === 0 && (typeof model === 'string' || ArrayBuffer.isView(model));
  if (!isWellFormed) return create(...args);
  const label = labelOf(model);

  async function onSinter(chosen: Options): Promise<InferenceSession> {
    const session = await create(model, ...spanOf(model, span as number[]), chosen);
    logPlacement(label, session);
    return session;
  }
  async function asAsked(why: string): Promise<InferenceSession> {
    const session = downloadingFeeds(ort, await create(...args));
    logModel(label, `ONNX Runtime's own providers: ${why}`);
    return session;
  }

  if (firstProviderOf(options).name === 'sinter') return onSinter(options);
  const why = whyLeftAlone(options);
  if (why) return asAsked(why);
  try {
    return await onSinter({ ...options, executionProviders: [providerFor(options)] });
  } catch (error) {
    if (settings().strict) throw error;
    if (!(await findRuntimeAsync())) return asAsked('there is no usable GPU');
    // If the model is at fault, this throws what the program would have got, and there is nothing to warn of.
    const session = await asAsked('Sinter could not load it');
    const warning = `Sinter could not load ${label}, so it runs as it would without Sinter: ${messageOf(error)}`;
    process.emitWarning(printable(warning), { code: 'SINTER_MODEL_NOT_LOADED' });
    return session;
  }
}

const takenOver = new WeakSet<object>();

/** From now on, a session that asks for no provider, or first for `cpu` or `cuda`, runs on Sinter. */
export function takeOverSessions(ort: OnnxRuntime): void {
  const { InferenceSession: sessions } = ort;
  if (takenOver.has(sessions)) return;
  takenOver.add(sessions);
  addProvider(ort);
  downloadOnRead(ort);
  const create = sessions.create.bind(sessions) as Create;
  sessions.create = async function replaced(...args: unknown[]): Promise<InferenceSession> {
    const [session] = await Promise.all([createSession(ort, create, args), accelerateCallerOf(replaced)]);
    return session;
  };
}
