import { hash } from 'node:crypto';
import {
  complete,
  type Device,
  type DeviceBuffer,
  type Executable,
  inflate,
  isOutOfMemory,
  keyOf,
  type Preparation,
  schedule,
} from '@sinter/core';
import type { Storage } from './storage.js';

/** How many sets of weights one transform keeps results for, as when equal layers or models take turns. */
const MOST_SETS = 256;
/** Once results have served this many runs, their weights are parked, this many bytes at each run. */
const PARK_FROM = 64;
const PARKED_EACH_RUN = 4 << 20;

/** Allocates the outputs of a run, less those that are `given`, and queues it. If anything fails, nothing is kept. */
export function withOutputs(
  device: Device,
  sizes: readonly number[],
  run: (outputs: readonly DeviceBuffer[]) => void,
  given: readonly (DeviceBuffer | undefined)[] = [],
): DeviceBuffer[] {
  const outputs: DeviceBuffer[] = [];
  try {
    for (let i = 0; i < sizes.length; i++) outputs.push(given[i] ?? device.allocate(sizes[i]));
    run(outputs);
    return outputs;
  } catch (error) {
    for (const [i, buffer] of outputs.entries()) if (!given[i]) device.free(buffer);
    throw error;
  }
}

/** Keeps one copy of each transformed weight, however many programs have computed it. */
class SharedBuffers {
  private readonly entries = new Map<string, { buffer: DeviceBuffer; users: number }>();

  constructor(private readonly device: Device) {}

  has(name: string): boolean {
    return this.entries.has(name);
  }

  /** Adds a user. If `make` is called, its buffer is taken over. */
  acquire(name: string, make: () => DeviceBuffer): DeviceBuffer {
    const entry = this.entries.get(name) ?? { buffer: make(), users: 0 };
    entry.users++;
    this.entries.set(name, entry);
    return entry.buffer;
  }

  release(name: string): void {
    const entry = this.entries.get(name);
    if (!entry || --entry.users > 0) return;
    this.entries.delete(name);
    this.device.free(entry.buffer);
  }
}

export interface Prepared {
  readonly weights: readonly Storage[];
  readonly buffers: readonly DeviceBuffer[];
  readonly drop: () => void;
  runs: number;
  /** The weights that have not been offered for parking. */
  readonly unparked: Storage[];
}

/**
 * Counts a run that uses `prepared`. Weights that only their transform reads would double a model's size on the device,
 * so they move to the host once they have kept still for a while, or `atOnce`.
 */
export function countRun(prepared: Prepared, atOnce: boolean): void {
  const { unparked } = prepared;
  if (!atOnce && ++prepared.runs < PARK_FROM) return;
  let left = atOnce ? Infinity : PARKED_EACH_RUN;
  for (let weight = unparked.at(-1); weight && left > 0; weight = unparked.at(-1)) {
    left -= weight.park(left);
    if (!weight.canPark) unparked.pop();
  }
}

/** A program that transforms weights, with its results. A result lives until one of its weights is freed. */
export class WeightTransform {
  users = 0;
  private readonly results = new Set<Prepared>();
  private readonly recipeKeys: readonly string[];
  /** The program for all outputs, and those for single ones. Each is loaded when it is first needed. */
  private whole: Executable | undefined;
  private readonly singles = new Map<number, { readonly executable: Executable; readonly inputs: readonly number[] }>();

  constructor(
    private readonly device: Device,
    private readonly shared: SharedBuffers,
    readonly key: string,
    private readonly preparation: Preparation,
  ) {
    this.recipeKeys = preparation.recipes.map(({ graph }) => hash('sha256', keyOf(graph)));
  }

  /** `places` says which of `given` are its weights. */
  apply(given: readonly Storage[], places: readonly number[]): Prepared {
    for (const known of this.results) if (known.weights.every((weight, i) => weight === given[places[i]])) return known;
    const weights = places.map((place) => given[place]);
    const names = this.preparation.recipes.map(
      ({ inputs }, i) => `${this.recipeKeys[i]} ${inputs.map((index) => weights[index].serial)}`,
    );
    const buffers = this.buffersFor(weights, names);
    const drop = (): void => {
      this.results.delete(prepared);
      for (const weight of weights) weight.unwatch(drop);
      for (const name of names) this.shared.release(name);
    };
    const prepared = { weights, buffers, drop, runs: 0, unparked: [...weights] };
    for (const weight of weights) weight.watch(drop);
    if (this.results.size === MOST_SETS) [...this.results][0].drop();
    this.results.add(prepared);
    return prepared;
  }

  dropResults(isSpared = (_: Prepared) => false): void {
    for (const prepared of this.results) if (!isSpared(prepared)) prepared.drop();
  }

  dispose(): void {
    this.dropResults();
    this.whole?.dispose();
    for (const { executable } of this.singles.values()) executable.dispose();
  }

  private buffersFor(weights: readonly Storage[], names: readonly string[]): DeviceBuffer[] {
    const { device, shared, preparation } = this;
    if (new Set(names).size < names.length || names.some((name) => shared.has(name)))
      return this.oneByOne(weights, names, false);
    try {
      this.whole ??= complete(device.load(preparation.program));
      const { whole } = this;
      const inputs = weights.map((weight) => weight.borrow());
      const fresh = withOutputs(device, preparation.outputBytes, (outputs) => whole.run(inputs, outputs));
      return names.map((name, i) => shared.acquire(name, () => fresh[i]));
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      return this.oneByOne(weights, names, true);
    }
  }

  /** Computes only what no other program has, so parked weights stay parked. If memory `isShort`, it parks as it goes. */
  private oneByOne(weights: readonly Storage[], names: readonly string[], isShort: boolean): DeviceBuffer[] {
    const { recipes } = this.preparation;
    const lastReaders = new Map(recipes.flatMap(({ inputs }, i) => inputs.map((index) => [weights[index], i])));
    const buffers: DeviceBuffer[] = [];
    try {
      for (const [i, name] of names.entries()) {
        buffers.push(this.shared.acquire(name, () => this.compute(i, weights)));
        for (const index of isShort ? recipes[i].inputs : [])
          if (lastReaders.get(weights[index]) === i) weights[index].park();
      }
      return buffers;
    } catch (error) {
      for (const name of names.slice(0, buffers.length)) this.shared.release(name);
      throw error;
    }
  }

  private compute(output: number, weights: readonly Storage[]): DeviceBuffer {
    const { device, preparation } = this;
    const recipe = preparation.recipes[output];
    let single = this.singles.get(output);
    if (!single) {
      const { program, inputs } = schedule(inflate(recipe.graph), preparation.program.policy);
      single = { executable: complete(device.load(program)), inputs: inputs.map((index) => recipe.inputs[index]) };
      this.singles.set(output, single);
    }
    const { executable } = single;
    const inputs = single.inputs.map((index) => weights[index].borrow());
    return withOutputs(device, [preparation.outputBytes[output]], (outputs) => executable.run(inputs, outputs))[0];
  }
}

/**
 * Shares transforms between plans, and results between transforms, so that a model keeps one prepared copy of its
 * weights for all input shapes, even if a few of them depend on the shape.
 */
export class WeightTransforms {
  private readonly transforms = new Map<string, WeightTransform>();
  private readonly shared: SharedBuffers;
  /** The results that the run which is being queued needs. */
  inUse: Prepared | undefined;

  constructor(private readonly device: Device) {
    this.shared = new SharedBuffers(device);
  }

  acquire(preparation: Preparation): WeightTransform {
    const key = keyOf(preparation.program);
    const transform = this.transforms.get(key) ?? new WeightTransform(this.device, this.shared, key, preparation);
    this.transforms.set(key, transform);
    transform.users++;
    return transform;
  }

  /**
   * Parks the weights of the results that are in use. It frees the other results, unless they stand in for parked
   * weights: they are computed again if needed.
   */
  makeRoom(): void {
    if (this.inUse) countRun(this.inUse, true);
    const isSpared = (prepared: Prepared): boolean =>
      prepared === this.inUse || prepared.weights.some(({ parked }) => parked);
    for (const transform of this.transforms.values()) transform.dropResults(isSpared);
  }

  release(transform: WeightTransform): void {
    if (--transform.users > 0) return;
    this.transforms.delete(transform.key);
    transform.dispose();
  }
}
