import { bytesOf, type DType, full, sameShape, sizeOf, transpose, type Value } from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import { dtypeOf, elementsOf } from '../element-types.js';
import { scalarsOf } from '../lower/node.js';

/** A session's constants on the device. Partitions that use the same one, as the branches of an If do, share it. */
export class Constants {
  private readonly latest = new Map<string, Value>();
  private readonly weights: Value[] = [];

  constructor(private readonly runtime: Runtime) {}

  /** It copies the data, which ONNX Runtime is about to free. A matrix that is `turned` is kept as its transpose. */
  valueOf(name: string, constant: OrtTensor, turned: boolean): Value {
    const { runtime } = this;
    const { shape } = constant;
    const dtype = dtypeOf(constant.type) as DType;
    // As a literal, a single number is seen by the passes: Clip from 0 to 6 becomes a convolution's epilogue.
    if (sizeOf(shape) === 1) return full(shape, scalarsOf(constant)[0], dtype);
    const given = runtime.fromHost(elementsOf(constant.data as ArrayBuffer, dtype), shape, dtype);
    let weight: Value;
    try {
      weight = runtime.hold(turned ? transpose(given, [1, 0]) : given);
    } finally {
      runtime.release(given);
    }
    this.weights.push(weight);
    runtime.resolve([weight]);
    // Two subgraphs may give one name to different constants.
    const known = this.latest.get(name);
    const isAlike = known?.dtype === dtype && sameShape(known.shape, weight.shape);
    if (isAlike && Buffer.compare(bytesOf(runtime.read(known)), bytesOf(runtime.read(weight))) === 0) {
      runtime.release(this.weights.pop() as Value);
      return known;
    }
    this.latest.set(name, weight);
    return runtime.markWeight(weight);
  }

  dispose(): void {
    this.latest.clear();
    for (const weight of this.weights.splice(0)) this.runtime.release(weight);
  }
}
