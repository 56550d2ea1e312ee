import { statSync } from 'node:fs';
import { extname } from 'node:path';
import { messageOf, SinterError } from '@sinter/core';
import {
  configure,
  findRuntime,
  type Runtime,
  type SettingChanges,
  type Settings,
  settingsWith,
} from '@sinter/runtime';
import { CommandError } from '../outcome.js';
import { HOSTS, requireHost } from './hosts.js';
import { readInputs } from './input-files.js';
import { type Input, resolveInputs, type Sizes } from './inputs.js';
import type { Model } from './model.js';

export type ModelOptions = Sizes &
  Pick<SettingChanges, 'device' | 'precision'> & { readonly input?: readonly string[] };

function formatOf(path: string): keyof typeof HOSTS {
  const found = statSync(path, { throwIfNoEntry: false });
  if (!found) throw new CommandError('BAD_MODEL', `${path} does not exist`);
  const extension = extname(path).toLowerCase();
  if (found.isDirectory() || extension === '.json') return 'tfjs';
  if (extension === '.onnx' || extension === '.ort') return 'onnx';
  throw new CommandError('BAD_MODEL', `${path} is neither an ONNX model (.onnx) nor a TensorFlow.js one (model.json)`);
}

/** What a host throws about a model has no code, and at times does not say which file is meant. */
export async function blamingModel<T>(path: string, doing: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof CommandError || (cause instanceof SinterError && cause.code !== 'INVALID_ARGUMENT'))
      throw cause;
    throw new CommandError('BAD_MODEL', `${path} cannot be ${doing}: ${messageOf(cause).trim()}`, { cause });
  }
}

/** With no GPU this fails, where a program would carry on: the host's CPU path is not what was asked about. */
interface Opened {
  readonly model: Model;
  readonly runtime: Runtime;
  /** Why the reference device stands in for a GPU. */
  readonly noGpu?: string;
}

/** With no GPU this fails, where a program would carry on: the host's CPU path is not what was asked about. */
function openDevice(device: Settings['device'], needsGpu: boolean): Omit<Opened, 'model'> {
  try {
    return { runtime: findRuntime(configure({ device: device === 'auto' ? 'cuda' : device })) as Runtime };
  } catch (error) {
    if (needsGpu || device !== 'auto') throw error;
    return { runtime: findRuntime(configure({ device: 'cpu' })) as Runtime, noGpu: messageOf(error) };
  }
}

export async function openModel(path: string, options: ModelOptions, { needsGpu = true } = {}): Promise<Opened> {
  const { device, precision } = settingsWith({ device: options.device, precision: options.precision });
  const format = formatOf(path);
  const loadHost = requireHost(HOSTS[format]);
  configure({ precision });
  const opened = openDevice(device, needsGpu);
  const model = await blamingModel(path, 'loaded', async () =>
    format === 'onnx'
      ? (await import('./onnx.js')).openOnnx(path, loadHost())
      : (await import('./tfjs.js')).openTfjs(path, opened.runtime),
  );
  return { model, ...opened };
}

export const inputsFor = async ({ inputs }: Model, options: ModelOptions): Promise<Input[]> =>
  resolveInputs(inputs, options, options.input && (await readInputs(options.input, inputs)));
