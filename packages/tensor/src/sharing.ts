import { Shared } from '@sinter/runtime';
import { handleOf, Tensor } from './tensor.js';

/**
 * Offers a tensor's elements to another of Sinter's packages, without a copy.
 *
 * @example
 * await session.run({ x: onnx.fromShared(ort, sn.share(x)) });
 */
export const share = (x: Tensor): Shared => new Shared(handleOf('share', x), x);

/**
 * A tensor over the elements that another of Sinter's packages has shared. It outlives the tensor that they came from.
 *
 * @example
 * const logits = sn.fromShared(onnx.share(outputs.logits));
 */
export function fromShared(shared: Shared): Tensor {
  const { runtime, value } = Shared.take('fromShared', shared);
  return new Tensor(runtime, value);
}
