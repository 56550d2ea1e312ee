import { explain, register, warmup } from '@sinter/onnxruntime';
import * as ort from 'onnxruntime-node';
import { INPUT, onnxModel } from '../models/onnx.js';
import type { OpenRunner } from './frontend.js';
import { sessionRunner } from './onnx-session.js';

export const open: OpenRunner = async ({ model, batches }) => {
  register(ort);
  const session = await ort.InferenceSession.create(onnxModel(model), { executionProviders: ['sinter'] });
  const { nodes, device } = explain(session);
  if (!nodes.some(({ provider }) => provider === 'sinter')) {
    await session.release();
    throw new Error(`Sinter took no node of the model (${device})`);
  }
  return {
    ...sessionRunner(session, batches),
    warmup: () => warmup(session, { [INPUT]: batches[0].shape }),
    profile: () => [...explain(session).steps],
  };
};
