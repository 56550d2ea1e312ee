import { hash } from 'node:crypto';
import {
  type Coroutine,
  complete,
  type Device,
  type DeviceBuffer,
  type Executable,
  inflate,
  isOutOfMemory,
  keyOf,
  type Preparation,
  schedule,
  together,
} from '@sinter/core';
import type { Storage } from '../storage/storage.js';

/** How many sets of weights one transform keeps results for, as when equal layers or models take turns. */
const MAX_SETS = 256;
/** Once results have served this many runs, their weights are offloaded, this many bytes at each run. */
const OFFLOAD_FROM = 64;
const OFFLOADED_EACH_RUN = 4 << 20;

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
  /** Rises with each use of any results. */
  usedAt: number;
  /** The weights that have not been considered for offloading. */
  readonly resident: Storage[];
}

let uses = 0;

/**
 * Counts a run that uses `prepared`. Weights that only their transform reads would double a model's size on the device,
 * so they move to the host once they have kept still for a while, or `atOnce`.
 */
export function countRun(prepared: Prepared, atOnce: boolean): void {
  const { resident } = prepared;
  prepared.usedAt = ++uses;
  if (!atOnce && ++prepared.runs < OFFLOAD_FROM) return;
  let left = atOnce ? Infinity : OFFLOADED_EACH_RUN;
  for (let weight = resident.at(-1); weight && left > 0; weight = resident.at(-1)) {
    left -= weight.offload(left);
    if (!weight.canOffload) resident.pop();
  }
}

/** The program for one recipe, and which of the recipe's parameters it takes. */
interface Single {
  readonly executable: Executable;
  readonly inputs: readonly number[];
}

/** A program that transforms weights, with its results. A result lives until one of its weights is freed. */
export class WeightTransform {
  users = 0;
  readonly results = new Set<Prepared>();
  /** The program for all outputs, and by recipe those for single ones. Each is loaded when it is first needed. */
  private whole: Executable | undefined;
  private readonly singles = new Map<string, Single>();
  private disposed = false;

  constructor(
    private readonly device: Device,
    private readonly shared: SharedBuffers,
    readonly key: string,
    private readonly preparation: Preparation,
    private readonly recipeKeys: readonly string[],
  ) {}

  /** Loads the programs that `apply` would need for these weights. */
  *loadFor(weights: readonly Storage[]): Coroutine<void> {
    const names = this.namesFor(weights);
    if (this.isAllNew(names)) return yield* this.loadWhole();
    const missing = new Map(names.flatMap((name, i) => (this.shared.has(name) ? [] : [[this.recipeKeys[i], i]])));
    yield* together([...missing.values()].map((output) => this.loadSingle(output)));
  }

  /** `places` says which of `given` are its weights. */
  apply(given: readonly Storage[], places: readonly number[]): Prepared {
    for (const known of this.results) if (known.weights.every((weight, i) => weight === given[places[i]])) return known;
    const weights = places.map((place) => given[place]);
    const names = this.namesFor(weights);
    const buffers = this.buffersFor(weights, names);
    const drop = (): void => {
      this.results.delete(prepared);
      for (const weight of weights) weight.unwatch(drop);
      for (const name of names) this.shared.release(name);
    };
    const prepared = { weights, buffers, drop, runs: 0, usedAt: 0, resident: [...weights] };
    for (const weight of weights) weight.watch(drop);
    if (this.results.size === MAX_SETS) [...this.results][0].drop();
    this.results.add(prepared);
    return prepared;
  }

  dropResults(): void {
    for (const prepared of this.results) prepared.drop();
  }

  dispose(): void {
    this.disposed = true;
    this.dropResults();
    this.whole?.dispose();
    for (const { executable } of this.singles.values()) executable.dispose();
  }

  private namesFor(weights: readonly Storage[]): string[] {
    return this.preparation.recipes.map(
      ({ inputs }, i) => `${this.recipeKeys[i]} ${inputs.map((index) => weights[index].serial)}`,
    );
  }

  private isAllNew(names: readonly string[]): boolean {
    return new Set(names).size === names.length && !names.some((name) => this.shared.has(name));
  }

  private *loadWhole(): Coroutine<void> {
    if (this.whole) return;
    const executable = yield* this.device.load(this.preparation.program);
    if (this.whole || this.disposed) executable.dispose();
    else this.whole = executable;
  }

  private *loadSingle(output: number): Coroutine<void> {
    const key = this.recipeKeys[output];
    if (this.singles.has(key)) return;
    const { recipes, program: all } = this.preparation;
    const { program, inputs } = yield* schedule(inflate(recipes[output].graph), all.policy);
    const executable = yield* this.device.load(program);
    if (this.singles.has(key) || this.disposed) executable.dispose();
    else this.singles.set(key, { executable, inputs });
  }

  private buffersFor(weights: readonly Storage[], names: readonly string[]): DeviceBuffer[] {
    const { device, shared, preparation } = this;
    if (!this.isAllNew(names)) return this.oneByOne(weights, names, false);
    try {
      complete(this.loadWhole());
      const whole = this.whole as Executable;
      const inputs = weights.map((weight) => weight.borrow());
      const fresh = withOutputs(device, preparation.outputBytes, (outputs) => whole.run(inputs, outputs));
      return names.map((name, i) => shared.acquire(name, () => fresh[i]));
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      return this.oneByOne(weights, names, true);
    }
  }

  /** Computes only what no other program has, so offloaded weights stay offloaded. If memory `isShort`, it offloads as it goes. */
  private oneByOne(weights: readonly Storage[], names: readonly string[], isShort: boolean): DeviceBuffer[] {
    const { recipes } = this.preparation;
    const lastReaders = new Map(recipes.flatMap(({ inputs }, i) => inputs.map((index) => [weights[index], i])));
    const buffers: DeviceBuffer[] = [];
    try {
      for (const [i, name] of names.entries()) {
        buffers.push(this.shared.acquire(name, () => this.compute(i, weights)));
        for (const index of isShort ? recipes[i].inputs : [])
          if (lastReaders.get(weights[index]) === i) weights[index].offload();
      }
      return buffers;
    } catch (error) {
      for (const name of names.slice(0, buffers.length)) this.shared.release(name);
      throw error;
    }
  }

  private compute(output: number, weights: readonly Storage[]): DeviceBuffer {
    const { device, preparation } = this;
    complete(this.loadSingle(output));
    const { executable, inputs } = this.singles.get(this.recipeKeys[output]) as Single;
    const given = inputs.map((index) => weights[preparation.recipes[output].inputs[index]].borrow());
    return withOutputs(device, [preparation.outputBytes[output]], (outputs) => executable.run(given, outputs))[0];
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

  *acquire(preparation: Preparation): Coroutine<WeightTransform> {
    const recipeKeys: string[] = [];
    for (const { graph } of preparation.recipes) {
      recipeKeys.push(hash('sha256', keyOf(graph)));
      yield;
    }
    const key = keyOf([preparation.program.policy, recipeKeys, preparation.recipes.map(({ inputs }) => inputs)]);
    const transform =
      this.transforms.get(key) ?? new WeightTransform(this.device, this.shared, key, preparation, recipeKeys);
    this.transforms.set(key, transform);
    transform.users++;
    return transform;
  }

  /**
   * Offloads the weights of the results that are in use, and frees the other results, which are computed again if
   * needed. Of those that take the place of an offloaded weight, it spares the one that was used last.
   */
  makeRoom(): void {
    if (this.inUse) countRun(this.inUse, true);
    const all = [...this.transforms.values()].flatMap(({ results }) => [...results]);
    const covered = new Set<Storage>();
    for (const prepared of all.sort((a, b) => b.usedAt - a.usedAt)) {
      const isSpared =
        prepared === this.inUse || prepared.weights.some((weight) => weight.offloaded && !covered.has(weight));
      if (!isSpared) prepared.drop();
      else for (const weight of prepared.weights) covered.add(weight);
    }
  }

  release(transform: WeightTransform): void {
    if (--transform.users > 0) return;
    this.transforms.delete(transform.key);
    transform.dispose();
  }
}
