import { type Device, type DeviceBuffer, type Executable, keyOf, type Program } from '@sinter/core';
import type { Storage } from './storage.js';

/** How many sets of weights one transform keeps results for, as when two models of one design take turns. */
const MOST_SETS = 8;

/** Allocates the outputs of a run and queues it. If anything fails, nothing is kept. */
export function withOutputs(
  device: Device,
  sizes: readonly number[],
  run: (outputs: readonly DeviceBuffer[]) => void,
): DeviceBuffer[] {
  const outputs: DeviceBuffer[] = [];
  try {
    for (const bytes of sizes) outputs.push(device.allocate(bytes));
    run(outputs);
    return outputs;
  } catch (error) {
    for (const buffer of outputs) device.free(buffer);
    throw error;
  }
}

interface Prepared {
  readonly weights: readonly Storage[];
  readonly buffers: readonly DeviceBuffer[];
  readonly drop: () => void;
}

/** A program that transforms weights, with its results. A result lives until one of its weights is freed. */
export class WeightTransform {
  users = 0;
  private readonly results = new Set<Prepared>();
  private readonly executable: Executable;

  constructor(
    private readonly device: Device,
    readonly key: string,
    program: Program,
    private readonly outputBytes: readonly number[],
  ) {
    this.executable = device.load(program);
  }

  apply(weights: readonly Storage[]): readonly DeviceBuffer[] {
    for (const known of this.results)
      if (known.weights.every((weight, i) => weight === weights[i])) return known.buffers;
    const inputs = weights.map((weight) => weight.onDevice());
    const buffers = withOutputs(this.device, this.outputBytes, (outputs) => this.executable.run(inputs, outputs));
    const drop = (): void => {
      this.results.delete(prepared);
      for (const weight of weights) weight.unwatch(drop);
      for (const buffer of buffers) this.device.free(buffer);
    };
    const prepared = { weights, buffers, drop };
    for (const weight of weights) weight.watch(drop);
    if (this.results.size === MOST_SETS) [...this.results][0].drop();
    this.results.add(prepared);
    return buffers;
  }

  dispose(): void {
    for (const { drop } of this.results) drop();
    this.executable.dispose();
  }
}

/** Shares transforms between plans, so that a model keeps one prepared copy of its weights for all input shapes. */
export class WeightTransforms {
  private readonly transforms = new Map<string, WeightTransform>();

  constructor(private readonly device: Device) {}

  acquire(program: Program, outputBytes: readonly number[]): WeightTransform {
    const key = keyOf(program);
    const transform = this.transforms.get(key) ?? new WeightTransform(this.device, key, program, outputBytes);
    this.transforms.set(key, transform);
    transform.users++;
    return transform;
  }

  release(transform: WeightTransform): void {
    if (--transform.users > 0) return;
    this.transforms.delete(transform.key);
    transform.dispose();
  }
}
