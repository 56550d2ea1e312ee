// Checks the tensors on the host that users pass to `run`.

import { arrayTypeOf, bytesOf, checkShape, invalid, show, sizeOf } from '@sinter/core';
import type { OrtFeed, OrtTensor } from '@sinter/native';
import type { OnnxValue } from 'onnxruntime-node';
import { dtypeOf, typeCodeOf } from './element-types.js';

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
  if ((value.location ?? 'cpu') !== 'cpu')
    reject(`must be on the CPU or in a buffer of Sinter's, but its location is '${value.location}'`);
  const { data } = value;
  const shape = [...value.dims];
  checkShape(`run: ${label}`, shape);
  const type = typeCodeOf(value.type);
  const dtype = dtypeOf(type);
  if ((dtype || value.type === 'string') && data?.length !== sizeOf(shape)) {
    reject(`has ${data?.length ?? 0} elements, but its shape is ${show(shape)}`);
  }
  if (value.type === 'string') {
    const isText = Array.isArray(data) && data.every((item) => typeof item === 'string');
    return isText ? { type, shape, strings: [...data] } : reject('must hold an array of strings');
  }
  if (!ArrayBuffer.isView(data)) return reject('must hold a typed array');
  // By name, because an array from another realm, as under Jest, is no instance of ours.
  const found = data[Symbol.toStringTag];
  const usual = dtype && new (arrayTypeOf(dtype))(0)[Symbol.toStringTag];
  if (usual && found !== usual && found !== OTHER_ARRAYS.get(value.type))
    reject(`must hold a ${usual}, not a ${found}`);
  // As bytes, because Node-API does not know Float16Array in every release that has it.
  return { type, shape, data: bytesOf(data) };
}

/** Rejects a feed whose memory has gone since it was described, as it may while its run waits. */
export function checkAttached({ name, tensor: { data, shape } }: OrtFeed): void {
  if (data?.byteLength === 0 && sizeOf(shape) > 0) invalid('run', `input '${name}' was transferred before it was read`);
}
