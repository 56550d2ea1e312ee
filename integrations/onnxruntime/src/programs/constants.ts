import { setImmediate as nextTurn } from 'node:timers/promises';
import { bytesOf, full, sameShape, sizeOf, type TensorType, type Value } from '@sinter/core';
import type { OrtTensor } from '@sinter/native';
import { elementsOf, nibblesOf, storedTypeOf } from '../element-types.js';
import { memoryOf } from '../external-constants.js';
import { scalarsOf } from '../lower/node.js';
import type { SessionContext } from './lowering.js';
import { Transposes } from './transposes.js';

export interface Constant {
  readonly name: string;
  readonly constant: OrtTensor;
  /** A matrix may be kept as its transpose. */
  readonly transposed: boolean;
}

const MAX_ZERO_POINTS = 1 << 18;

/** Loading lets the event loop turn this often. */
const SLICE_MILLISECONDS = 8;

/** A session's constants on the device. Partitions that use the same one, as the branches of an If do, share it. */
export class Constants {
  private readonly latest = new Map<string, Value>();
  private readonly weights = new Set<Value>();
  private readonly transposes: Transposes;
  private yieldedAt = 0;
  private turning: Promise<void> | undefined;

  constructor(private readonly target: SessionContext) {
    this.transposes = new Transposes(target.runtime);
  }

  /** It copies the data, which ONNX Runtime frees once this settles. */
  async load(constants: readonly Constant[]): Promise<Map<string, Value>> {
    const loading = constants.map(async (each) => [each.name, await this.valueOf(each)] as const);
    // A failure is thrown only once no copy is reading the data any more.
    await Promise.allSettled(loading);
    return new Map(await Promise.all(loading));
  }

  dispose(): void {
    this.latest.clear();
    this.transposes.dispose();
    for (const weight of this.weights) this.drop(weight);
  }

  private async valueOf({ name, constant, transposed }: Constant): Promise<Value> {
    const { runtime, settings } = this.target;
    const { shape, dtype } = storedTypeOf(constant) as TensorType;
    // As a literal, a single number is seen by the passes: Clip from 0 to 6 becomes a convolution's epilogue.
    if (sizeOf(shape) === 1) return full(shape, scalarsOf(constant)[0], dtype);
    const data = elementsOf(await memoryOf(constant), dtype);
    // So is a list of equal zero points, which lets a contraction of bytes do without its correction.
    const isZeroPoints = shape.length === 1 && (dtype === 'int8' || dtype === 'uint8');
    if (
      isZeroPoints &&
      !nibblesOf(constant) &&
      data.length > 0 &&
      data.length <= MAX_ZERO_POINTS &&
      (data as Uint8Array).every((x) => x === data[0])
    )
      return full(shape, data[0], dtype);
    while (performance.now() - this.yieldedAt > SLICE_MILLISECONDS) await this.turn();
    let weight = await runtime.limited(settings, () => runtime.fromHostAsync(data, shape, dtype));
    this.weights.add(weight);
    if (transposed) {
      const given = weight;
      weight = await this.transposes.of(given, settings);
      this.weights.add(weight);
      this.drop(given);
    }
    // Two subgraphs may give one name to different constants.
    const known = this.latest.get(name);
    if (known?.dtype === dtype && sameShape(known.shape, weight.shape)) {
      const [a, b] = await Promise.all([known, weight].map((value) => runtime.readAsync(value)));
      if (Buffer.compare(bytesOf(a), bytesOf(b)) === 0) {
        this.drop(weight);
        return known;
      }
    }
    this.latest.set(name, weight);
    return runtime.markWeight(weight);
  }

  /** One turn of the event loop, which all the copies that are ready wait for together. */
  private turn(): Promise<void> {
    this.turning ??= nextTurn().then(() => {
      this.turning = undefined;
      this.yieldedAt = performance.now();
    });
    return this.turning;
  }

  private drop(weight: Value): void {
    this.weights.delete(weight);
    this.target.runtime.release(weight);
  }
}
