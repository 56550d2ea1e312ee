// ONNX Runtime's tensors whose location is 'gpu-buffer': each is a hold on a value of the runtime's.

import { type DType, invalid, reshape, SinterError, sameShape, show, type TensorType, type Value } from '@sinter/core';
import { finaliseSoon, type Handle, type Runtime, release, Shared } from '@sinter/runtime';
import type { OnnxValue, Tensor } from 'onnxruntime-node';
import type { OnnxRuntime } from './handler.js';

/** What stands in a tensor's `gpuBuffer`. */
export class GpuBuffer implements Handle {
  released = false;
  charge: Handle['charge'];

  /** Takes over a hold on `value`. */
  constructor(
    readonly runtime: Runtime,
    public value: Value,
  ) {}

  /** Values never change, so a preallocated output is filled by taking over a hold on another. */
  replace(value: Value): void {
    if (this.released) this.runtime.release(value);
    else this.runtime.release(this.value);
    this.value = value;
  }
}

/** The placeholder for a `GpuBuffer` until one is needed. */
export abstract class DeferredBuffer {
  abstract resolve(): GpuBuffer;
  abstract dispose(): void;
}

const resolved = <Other>(buffer: DeferredBuffer | Other): GpuBuffer | Other =>
  buffer instanceof DeferredBuffer ? buffer.resolve() : buffer;

// A tensor calls these two as its methods, so a decoder's many tensors need no closures.

async function download(this: Tensor): Promise<Uint8Array> {
  const { runtime, value } = resolved(this.gpuBuffer as unknown as GpuBuffer);
  const TensorClass = this.constructor as typeof Tensor;
  // The constructor turns float16's bits into a Float16Array where Node.js has one.
  return new TensorClass(this.type, await runtime.readAsync(value), value.shape).data as Uint8Array;
}

function dispose(this: Tensor): void {
  const buffer = this.gpuBuffer as unknown as GpuBuffer | DeferredBuffer;
  if (buffer instanceof GpuBuffer) release(buffer);
  else buffer.dispose();
}

export function tensorOver(TensorClass: typeof Tensor, buffer: GpuBuffer | DeferredBuffer, type: TensorType): Tensor {
  const { shape } = type;
  const dtype = type.dtype as Exclude<DType, 'bfloat16'>;
  const tensor = TensorClass.fromGpuBuffer(buffer as unknown as Tensor.GpuBufferType, {
    dataType: 'uint8',
    dims: shape.slice(),
    download,
    dispose,
  });
  // `fromGpuBuffer` admits only the types that WebGPU has.
  (tensor as { type: string }).type = dtype;
  return tensor;
}

/** A tensor that takes over a hold on `value`. */
export function gpuTensorOf(TensorClass: typeof Tensor, runtime: Runtime, value: Value): Tensor {
  if (value.dtype === 'bfloat16') {
    runtime.release(value);
    invalid('tensor', 'onnxruntime-node has no tensors of bfloat16');
  }
  const buffer = new GpuBuffer(runtime, value);
  const tensor = tensorOver(TensorClass, buffer, value);
  finaliseSoon(tensor, buffer);
  return tensor;
}

/** The buffer of a tensor that is on the device, or undefined for anything else. `label` names it in errors. */
export function gpuBufferOf(op: string, label: string, tensor: OnnxValue | undefined): GpuBuffer | undefined {
  if (tensor?.location === 'none') throw new SinterError('DISPOSED', `${op}: ${label} has been disposed`);
  if (tensor?.location !== 'gpu-buffer') return undefined;
  const buffer: unknown = resolved(tensor.gpuBuffer);
  if (!(buffer instanceof GpuBuffer)) invalid(op, `${label} is in a GPU buffer that is not Sinter's`);
  if (buffer.released) throw new SinterError('DISPOSED', `${op}: the buffer of ${label} has been disposed`);
  const { dtype, shape } = buffer.value;
  if (tensor.type !== dtype) invalid(op, `${label} says that it is ${tensor.type}, but holds ${dtype}${show(shape)}`);
  return buffer;
}

/** A new hold on a buffer's value, in the tensor's shape: transformers.js reshapes a tensor by assigning to `dims`. */
export const holdAs = ({ runtime, value }: GpuBuffer, { dims }: OnnxValue): Value =>
  runtime.hold(sameShape(value.shape, dims) ? value : reshape(value, dims));

/**
 * Offers the elements of a tensor whose location is 'gpu-buffer' to another of Sinter's packages, without a copy.
 *
 * @example
 * const logits = sn.fromShared(share(outputs.logits));
 */
export function share(tensor: Tensor): Shared {
  const buffer = gpuBufferOf('share', 'the tensor', tensor);
  if (!buffer) invalid('share', "it takes a tensor whose location is 'gpu-buffer'; see preferredOutputLocation");
  return new Shared(buffer, tensor);
}

/**
 * A tensor for `session.run` over the elements that another of Sinter's packages has shared. It outlives the tensor
 * that they came from, until its own `dispose`.
 *
 * @example
 * await session.run({ x: fromShared(ort, sn.share(x)) });
 */
export function fromShared(ort: Pick<OnnxRuntime, 'Tensor'>, shared: Shared): Tensor {
  if (typeof ort?.Tensor !== 'function') invalid('fromShared', "it takes the module 'onnxruntime-node' first");
  const { runtime, value } = Shared.take('fromShared', shared);
  return gpuTensorOf(ort.Tensor, runtime, value);
}
