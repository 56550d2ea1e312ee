// A program that knows nothing of Sinter reads any output's `data`, and feeds any output to any session.

import type { InferenceSession, OnnxValue, Tensor } from 'onnxruntime-node';
import { GpuBuffer } from '../gpu-tensors.js';
import type { OnnxRuntime } from '../handler.js';

const bufferOf = (tensor: OnnxValue | undefined): GpuBuffer | undefined =>
  tensor?.location === 'gpu-buffer' && tensor.gpuBuffer instanceof GpuBuffer ? tensor.gpuBuffer : undefined;

/** Makes a tensor on the device an ordinary one, so that later edits to its elements count too. */
function moveToHost(ort: OnnxRuntime, tensor: OnnxValue): void {
  const buffer = bufferOf(tensor);
  if (!buffer) return;
  const onHost = new ort.Tensor(tensor.type, buffer.runtime.read(buffer.value) as Tensor['data'], tensor.dims);
  tensor.dispose();
  Object.assign(tensor, onHost);
}

/** Has `data` download a tensor of Sinter's, where it would throw. */
export function downloadOnRead(ort: OnnxRuntime): void {
  const { prototype } = ort.Tensor as unknown as { prototype: Tensor };
  const stock = Object.getOwnPropertyDescriptor(prototype, 'data') as { get(): Tensor['data'] };
  Object.defineProperty(prototype, 'data', {
    get(this: Tensor) {
      moveToHost(ort, this);
      return stock.get.call(this);
    },
  });
}

/** Lets a session of the stock binding take what a session on Sinter has left on the device. */
export function downloadingFeeds(ort: OnnxRuntime, session: InferenceSession): InferenceSession {
  const { handler } = session as unknown as { handler: Pick<InferenceSession, 'run'> };
  const run = handler.run.bind(handler) as (feeds: InferenceSession.FeedsType, ...rest: unknown[]) => never;
  handler.run = (feeds: InferenceSession.FeedsType, ...rest: unknown[]) => {
    for (const feed of Object.values(feeds)) moveToHost(ort, feed);
    return run(feeds, ...rest);
  };
  return session;
}
