import { hash } from 'node:crypto';
import { type Device, type DeviceBuffer, type Executable, keyOf, type Preparation } from '@sinter/core';
import type { Storage } from './storage.js';

/** How many sets of weights one transform keeps results for, as when equal layers or models take turns. */
const MOST_SETS = 256;
/** Once results have served this many runs, their weights are parked, about this many bytes at each run. */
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

  /** Takes over `buffer`, and gives the one to use in its place. */
  share(name: string, buffer: DeviceBuffer): DeviceBuffer {
    const entry = this.entries.get(name) ?? { buffer, users: 0 };
    if (entry.users++ > 0) this.device.free(buffer);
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
  while (left > 0 && unparked.length > 0) left -= (unparked.pop() as Storage).park();
}

/** A program that transforms weights, with its results. A result lives until one of its weights is freed. */
export class WeightTransform {
  users = 0;
  private readonly results = new Set<Prepared>();
  private readonly executable: Executable;
  private readonly outputBytes: readonly number[];
  private readonly recipes: readonly { readonly key: string; readonly inputs: readonly number[] }[];

  constructor(
    private readonly device: Device,
    private readonly shared: SharedBuffers,
    readonly key: string,
    preparation: Preparation,
  ) {
    this.outputBytes = preparation.outputBytes;
    this.recipes = preparation.recipes.map(({ graph, inputs }) => ({ key: hash('sha256', keyOf(graph)), inputs }));
    this.executable = device.load(preparation.program);
  }

  /** `places` says which of `given` are its weights. */
  apply(given: readonly Storage[], places: readonly number[]): Prepared {
    for (const known of this.results) if (known.weights.every((weight, i) => weight === given[places[i]])) return known;
    const weights = places.map((place) => given[place]);
    const inputs = weights.map((weight) => weight.borrow());
    const fresh = withOutputs(this.device, this.outputBytes, (outputs) => this.executable.run(inputs, outputs));
    const names = this.recipes.map((recipe) => `${recipe.key} ${recipe.inputs.map((index) => weights[index].serial)}`);
    const buffers = fresh.map((buffer, i) => this.shared.share(names[i], buffer));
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
    this.executable.dispose();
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

  /** Frees the results that are not in use, and do not stand in for parked weights. They are computed again if needed. */
  dropResults(): void {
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
