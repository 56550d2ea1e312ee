import {
  arrayTypeOf,
  type DType,
  type HostArray,
  type Shape,
  SinterError,
  sameShape,
  show,
  sizeOf,
  type Value,
} from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import { dtypeOf, elementsOf, typeNameOf } from './element-types.js';

function deviceDtypeOf({ type }: OrtTensor): DType {
  const dtype = dtypeOf(type);
  if (!dtype) throw new SinterError('UNSUPPORTED', `a tensor of ${typeNameOf(type)} cannot go to the device`);
  return dtype;
}

/** The provider's memory: the held value behind each token that one session's ONNX Runtime knows. */
export class DeviceTensors {
  private readonly values = new Map<number, Value>();
  private lastToken = -1;

  constructor(private readonly runtime: Runtime) {}

  /** Takes over a held value, and gives its token. */
  add(value: Value): number {
    this.lastToken += 2;
    this.values.set(this.lastToken, value);
    return this.lastToken;
  }

  private upload(data: HostArray, shape: Shape, dtype: DType): number {
    return this.add(this.runtime.fromHost(data, shape, dtype));
  }

  /** Renames a value. The name 0 releases it, as does being replaced: ONNX Runtime uses its buffers again. */
  move(from: number, to: number): void {
    const value = this.values.get(from);
    if (!value) return; // A buffer was allocated for a step that then failed.
    this.values.delete(from);
    const dropped = to === 0 ? value : this.values.get(to);
    if (to !== 0) this.values.set(to, value);
    if (dropped) this.runtime.release(dropped);
  }

  /** A new handle on a device tensor's value, which the caller releases. */
  hold(tensor: OrtTensor): Value {
    const { shape, token } = tensor;
    const dtype = deviceDtypeOf(tensor);
    // An empty tensor needs no memory, so it may never have been given a token.
    if (sizeOf(shape) === 0) return this.runtime.fromHost(new (arrayTypeOf(dtype))(0), shape, dtype);
    const value = this.values.get(token ?? 0);
    if (!value || value.dtype !== dtype || !sameShape(value.shape, shape)) {
      throw new SinterError('DEVICE', `ONNX Runtime named a ${dtype}${show(shape)} that the device does not hold`);
    }
    return this.runtime.hold(value);
  }

  copy(from: OrtTensor, to: OrtTensor): Promise<void> | undefined {
    const into = to.data && new Uint8Array(to.data);
    // The download begins at once, so the token may be freed as soon as this returns.
    if (into) return this.using(from, (value) => this.runtime.readInto(value, into));
    const dtype = deviceDtypeOf(from);
    const copy = from.data ? this.upload(elementsOf(from.data, dtype), to.shape, dtype) : this.add(this.hold(from));
    this.move(copy, to.token ?? 0);
    return undefined;
  }

  clear(): void {
    for (const value of this.values.values()) this.runtime.release(value);
    this.values.clear();
  }

  private using<T>(tensor: OrtTensor, use: (value: Value) => T): T {
    const value = this.hold(tensor);
    try {
      return use(value);
    } finally {
      this.runtime.release(value);
    }
  }
}
