import { bytesOf, type DType, full, sameShape, sizeOf, type Value } from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import { dtypeOf, elementsOf } from '../element-types.js';
import { scalarsOf } from '../lower/node.js';

/** A session's constants on the device. Partitions that use the same one, as the branches of an If do, share it. */
export class Constants {
  private readonly latest = new Map<string, Value>();
  private readonly weights: Value[] = [];

  constructor(private readonly runtime: Runtime) {}

  /** It copies the data, which ONNX Runtime is about to free. */
  valueOf(name: string, constant: OrtTensor): Value {
    const { runtime } = this;
    const { shape } = constant;
    const dtype = dtypeOf(constant.type) as DType;
    // As a literal, a single number is seen by the passes: Clip from 0 to 6 becomes a convolution's epilogue.
    if (sizeOf(shape) === 1) return full(shape, scalarsOf(constant)[0], dtype);
    const data = elementsOf(constant.data as ArrayBuffer, dtype);
    // Two subgraphs may give one name to different constants.
    const known = this.latest.get(name);
    const isAlike = known?.dtype === dtype && sameShape(known.shape, shape);
    if (isAlike && Buffer.compare(bytesOf(runtime.read(known)), bytesOf(data)) === 0) return known;
    const weight = runtime.markWeight(runtime.fromHost(data, shape, dtype));
    this.weights.push(weight);
    this.latest.set(name, weight);
    return weight;
  }

  dispose(): void {
    this.latest.clear();
    for (const weight of this.weights.splice(0)) this.runtime.release(weight);
  }
}
