import { bytesOf, type DType, type HostArray, invalid, sameShape, show, type Value } from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import type { OnnxValue, Tensor } from 'onnxruntime-node';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';
import { type GpuBuffer, gpuTensorOf } from './gpu-tensors.js';
import { describeTensor } from './host-tensors.js';
import type { Provider } from './provider.js';

/** One output that a run asks for. */
export interface Fetch {
  readonly name: string;
  /** The preallocated tensor to fill, if there is one. */
  readonly target: OnnxValue | null;
  /** The target's buffer, if it is on the device. */
  readonly buffer?: GpuBuffer;
}

/** Turns outputs into the user's tensors. */
export class OutputReader {
  constructor(
    private readonly TensorClass: typeof Tensor,
    private readonly provider: Provider,
    private readonly staying: ReadonlySet<string>,
  ) {}

  /** Every download has begun by the time this returns. If one output fails, the others are freed. */
  async readAll(fetches: readonly Fetch[], outputs: readonly OrtTensor[]): Promise<Record<string, OnnxValue>> {
    const tensors = new Array<OnnxValue | undefined>(fetches.length);
    const downloads: Promise<unknown>[] = [];
    for (let i = 0; i < fetches.length; i++) {
      const keep = (tensor: OnnxValue): void => {
        tensors[i] = tensor;
      };
      try {
        const read = this.read(fetches[i], outputs[i]);
        if (read instanceof Promise) downloads.push(read.then(keep));
        else keep(read);
      } catch (error) {
        downloads.push(Promise.reject(error));
      }
    }
    const failure = (await Promise.allSettled(downloads)).find((result) => result.status === 'rejected');
    if (!failure) return Object.fromEntries(fetches.map(({ name }, i) => [name, tensors[i] as OnnxValue]));
    for (const [i, tensor] of tensors.entries()) if (!fetches[i].target) tensor?.dispose();
    throw failure.reason;
  }

  /** It is a promise only for a download, since most of a decoder's outputs stay where they are. */
  private read({ name, target, buffer }: Fetch, output: OrtTensor): OnnxValue | Promise<OnnxValue> {
    if (output.type === undefined) invalid('run', `output '${name}' is not a tensor, and only tensors can be fetched`);
    const { shape, strings, data } = output;
    const type = typeNameOf(output.type);
    if (target && (target.type !== type || !sameShape(target.dims, shape))) {
      const wanted = `${target.type}${show(target.dims)}`;
      invalid('run', `output '${name}' is a ${type}${show(shape)}, but a ${wanted} was preallocated for it`);
    }
    if (strings) {
      if (target) Object.assign(target.data, strings);
      return target ?? new this.TensorClass('string', [...strings], [...shape]);
    }
    const dtype = dtypeOf(output.type);
    if (!dtype || dtype === 'bfloat16') {
      invalid('run', `output '${name}' has the type ${type}, which cannot be fetched`);
    }
    const { runtime, tensors } = this.provider;
    if (!target) {
      if (this.staying.has(name)) return gpuTensorOf(this.TensorClass, runtime, this.onDevice(output, dtype));
      const tensorOf = (elements: HostArray): Tensor => new this.TensorClass(dtype, elements, [...shape]);
      return data ? tensorOf(elementsOf(data, dtype)) : tensors.read(output).then(tensorOf);
    }
    // Its memory may have been transferred since the run began.
    if (!buffer) describeTensor(`the preallocated output '${name}'`, target);
    if (buffer) buffer.replace(this.onDevice(output, dtype));
    else if (data) bytesOf(target.data as ArrayBufferView).set(new Uint8Array(data));
    else return tensors.readInto(output, bytesOf(target.data as ArrayBufferView)).then(() => target);
    return target;
  }

  /** A held value. What the CPU provider made is uploaded. */
  private onDevice(output: OrtTensor, dtype: DType): Value {
    const { runtime, tensors } = this.provider;
    return output.data ? runtime.fromHost(elementsOf(output.data, dtype), output.shape, dtype) : tensors.hold(output);
  }
}
