// Checks the tensors that users pass to `run`, and makes those that it returns.

import { arrayTypeOf, bytesOf, checkShape, invalid, sameShape, show, sizeOf } from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import type { OnnxValue, Tensor } from 'onnxruntime-node';
import type { DeviceTensors } from './device-tensors.js';
import { dtypeOf, elementsOf, typeCodeOf, typeNameOf } from './element-types.js';

/** The arrays that onnxruntime-node accepts in place of the usual one. */
const OTHER_ARRAYS = new Map([
  ['float16', 'Float16Array'],
  ['uint8', 'Uint8ClampedArray'],
]);

/** Checks that `value` is a whole tensor on the host. `label` names it in errors. */
export function describeTensor(label: string, value: OnnxValue): OrtTensor<ArrayBufferView> {
  const reject = (problem: string): never => invalid('run', `${label} ${problem}`);
  if (typeof value !== 'object' || !Array.isArray(value?.dims) || typeCodeOf(value.type) <= 0)
    reject('is not a Tensor');
  if ((value.location ?? 'cpu') !== 'cpu') reject(`must be on the CPU, but its location is '${value.location}'`);
  const { dims: shape, data } = value;
  checkShape(`run: ${label}`, shape);
  const type = typeCodeOf(value.type);
  const dtype = dtypeOf(type);
  if ((dtype || value.type === 'string') && data?.length !== sizeOf(shape)) {
    reject(`has ${data?.length ?? 0} elements, but its shape is ${show(shape)}`);
  }
  if (value.type === 'string') {
    const isText = Array.isArray(data) && data.every((item) => typeof item === 'string');
    return isText ? { type, shape, strings: data } : reject('must hold an array of strings');
  }
  if (!ArrayBuffer.isView(data)) return reject('must hold a typed array');
  // By name, because an array from another realm, as under Jest, is no instance of ours.
  const found = data[Symbol.toStringTag];
  const usual = dtype && new (arrayTypeOf(dtype))(0)[Symbol.toStringTag];
  if (usual && found !== usual && found !== OTHER_ARRAYS.get(value.type))
    reject(`must hold a ${usual}, not a ${found}`);
  return { type, shape, data };
}

/** Turns outputs into the user's tensors. */
export class OutputReader {
  constructor(
    private readonly TensorClass: typeof Tensor,
    private readonly tensors: DeviceTensors,
  ) {}

  /** Fills `target`, a preallocated output, if there is one. A download has begun by the time this returns. */
  async read(name: string, output: OrtTensor, target: OnnxValue | null): Promise<OnnxValue> {
    if (output.type === undefined) invalid('run', `output '${name}' is not a tensor, and only tensors can be fetched`);
    const { shape, strings, data } = output;
    const type = typeNameOf(output.type);
    if (target && (target.type !== type || !sameShape(target.dims, shape))) {
      const wanted = `${target.type}${show(target.dims)}`;
      invalid('run', `output '${name}' is a ${type}${show(shape)}, but a ${wanted} was preallocated for it`);
    }
    if (strings) {
      if (target) Object.assign(target.data, strings);
      return target ?? new this.TensorClass('string', [...strings], shape);
    }
    const dtype = dtypeOf(output.type);
    if (!dtype || dtype === 'bfloat16')
      invalid('run', `output '${name}' has the type ${type}, which cannot be fetched`);
    if (!target) {
      const elements = data ? elementsOf(data, dtype) : await this.tensors.read(output);
      return new this.TensorClass(dtype, elements, shape);
    }
    const into = bytesOf(target.data as ArrayBufferView);
    if (data) into.set(new Uint8Array(data));
    else await this.tensors.readInto(output, into);
    return target;
  }
}
