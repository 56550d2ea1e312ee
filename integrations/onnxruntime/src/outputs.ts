import { bytesOf, type DType, type HostArray, invalid, type Shape, sameShape, show, Value } from '@sinter/core';
import type { OrtTensor, OrtValueInfo } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import type { OnnxValue, Tensor } from 'onnxruntime-node';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';
import { type Output, type Outputs, releaseAll } from './executor.js';
import { gpuTensorOf } from './gpu-tensors.js';
import { describeTensor } from './host-tensors.js';
import type { Fetch, Request } from './ports.js';

/** Makes the tensor of an output that has not been computed. */
type Defer = (position: number, dtype: DType, shape: Shape) => Tensor;

function checkTarget({ name, target }: Fetch, type: string, shape: Shape): void {
  if (!target || (target.type === type && sameShape(target.dims, shape))) return;
  const wanted = `${target.type}${show(target.dims)}`;
  invalid('run', `output '${name}' is a ${type}${show(shape)}, but a ${wanted} was preallocated for it`);
}

const unfetchable = (name: string, type: string): never =>
  invalid('run', `output '${name}' has the type ${type}, which cannot be fetched`);

/** Turns outputs into the user's tensors. */
export class OutputReader {
  constructor(
    readonly TensorClass: typeof Tensor,
    private readonly runtime: Runtime,
    private readonly declared: readonly OrtValueInfo[],
    /** For each of the model's outputs, whether it stays on the device. */
    readonly stays: readonly boolean[],
  ) {}

  /** It releases `outputs`. Every download has begun by the time this returns. If one fails, the others are freed. */
  async readAll({ fetches, blank }: Request, outputs: Outputs, defer?: Defer): Promise<Record<string, OnnxValue>> {
    const tensors: Record<string, OnnxValue | undefined> = { ...blank };
    const downloads: Promise<unknown>[] = [];
    for (const fetch of fetches) {
      const { name, position } = fetch;
      try {
        const read = this.read(fetch, outputs[position] as Output, defer);
        if (read instanceof Promise) downloads.push(read.then((tensor) => Object.assign(tensors, { [name]: tensor })));
        else tensors[name] = read;
      } catch (error) {
        downloads.push(Promise.reject(error));
      }
    }
    releaseAll(this.runtime, outputs);
    const failure = (await Promise.allSettled(downloads)).find((result) => result.status === 'rejected');
    if (!failure) return tensors as Record<string, OnnxValue>;
    for (const { name, target } of fetches) if (!target) tensors[name]?.dispose();
    throw failure.reason;
  }

  /** It is a promise only for a download, since most of a decoder's outputs stay where they are. */
  private read(fetch: Fetch, output: Output, defer: Defer | undefined): OnnxValue | Promise<OnnxValue> {
    if (output instanceof Value) return this.fromDevice(fetch, output);
    if (!('uncomputed' in output)) return this.fromHost(fetch, output);
    const { position } = fetch;
    return (defer as Defer)(position, dtypeOf(this.declared[position].type) as DType, output.uncomputed);
  }

  private fromDevice(fetch: Fetch, value: Value): OnnxValue | Promise<OnnxValue> {
    const { TensorClass, runtime } = this;
    const { name, position, target, buffer } = fetch;
    const { dtype, shape } = value;
    checkTarget(fetch, dtype, shape);
    if (dtype === 'bfloat16') return unfetchable(name, dtype);
    if (!target) {
      if (this.stays[position]) return gpuTensorOf(TensorClass, runtime, runtime.hold(value));
      return runtime.readAsync(value).then((elements: HostArray) => new TensorClass(dtype, elements, [...shape]));
    }
    if (!buffer) return runtime.readInto(value, this.memoryOf(fetch)).then(() => target);
    buffer.replace(runtime.hold(value));
    return target;
  }

  /** What the CPU provider made is uploaded if it is wanted on the device. */
  private fromHost(fetch: Fetch, { type, shape, strings, data }: OrtTensor): OnnxValue {
    const { TensorClass, runtime } = this;
    const { name, position, target, buffer } = fetch;
    if (type === undefined) invalid('run', `output '${name}' is not a tensor, and only tensors can be fetched`);
    checkTarget(fetch, typeNameOf(type), shape);
    if (strings) {
      if (target) Object.assign(target.data, strings);
      return target ?? new TensorClass('string', [...strings], [...shape]);
    }
    const dtype = dtypeOf(type);
    if (!dtype || dtype === 'bfloat16') return unfetchable(name, typeNameOf(type));
    const elements = elementsOf(data as ArrayBuffer, dtype);
    if (!target) {
      if (!this.stays[position]) return new TensorClass(dtype, elements, [...shape]);
      return gpuTensorOf(TensorClass, runtime, runtime.fromHost(elements, shape, dtype));
    }
    if (buffer) buffer.replace(runtime.fromHost(elements, shape, dtype));
    else this.memoryOf(fetch).set(bytesOf(elements));
    return target;
  }

  /** That of a preallocated output on the host, which may have been transferred since the run began. */
  private memoryOf({ name, target }: Fetch): Uint8Array {
    return describeTensor(`the preallocated output '${name}'`, target as OnnxValue).data as Uint8Array;
  }
}
