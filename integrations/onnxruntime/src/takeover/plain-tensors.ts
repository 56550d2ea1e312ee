// Before 1.17 a tensor's `data` was a field, and packages of that time copy tensors field by field. So they keep their
// own classes, from their own onnxruntime-common, and only the sessions behind those are the newer release's.

import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { Backend, OnnxValue, Tensor } from 'onnxruntime-node';
import { type Copy, isAtLeast } from '../copies.js';
import { handlerOver } from '../cpu-handler.js';
import type { OnnxRuntime } from '../handler.js';

/** That of the backend in onnxruntime-node. */
const PRIORITY = 100;

export const hasPlainTensors = ({ version }: Copy): boolean => !isAtLeast(version, '1.17');

function backendOn(ort: OnnxRuntime): Backend {
  const converted = <Value extends OnnxValue | null>(values: Readonly<Record<string, Value>>) =>
    Object.fromEntries(
      Object.entries(values).map(([name, value]) => [
        name,
        (value && new ort.Tensor(value.type, value.data, value.dims)) as Tensor,
      ]),
    );
  return {
    async init() {},
    async createInferenceSessionHandler(model, options) {
      // The old release took every list of providers to mean its only one.
      const session = await ort.InferenceSession.create(model as string, { ...options, executionProviders: ['cpu'] });
      return {
        ...handlerOver(session),
        run: (feeds, fetches, runOptions) => session.run(converted(feeds), converted(fetches), runOptions),
      };
    },
  };
}

/** The exports of the old `copy`, with its sessions running in `ort`. */
export function withPlainTensors(copy: Copy, ort: OnnxRuntime): object {
  const common: OnnxRuntime = createRequire(join(copy.folder, 'package.json'))('onnxruntime-common');
  const backend = backendOn(ort);
  // The method had another name then.
  const old = { ...backend, createSessionHandler: backend.createInferenceSessionHandler };
  common.registerBackend('cpu', old, PRIORITY);
  return common;
}
