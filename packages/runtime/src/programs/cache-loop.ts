// Runs a decoder's step again and again on the same caches. An ordinary run makes objects for every cache and goes through
// every weight, which takes the host longer than a small model takes the GPU. A step here touches only what changes.

import type { Append, Argument, Binding, DeviceBuffer, Dim, Executable, FlatGraph, HostArray } from '@sinter/core';
import { advanceBackground } from '@sinter/core';
import { isInDoubt, RunStatus, type StatusLink } from '../evaluation/status.js';
import type { GrowingBuffer } from '../storage/growing-buffer.js';
import { Storage } from '../storage/storage.js';
import type { PlanContext } from './plan.js';

/** What a loop needs of a general program, each of whose `appends` adds one row in place. */
export interface LoopProgram {
  readonly context: PlanContext;
  readonly executable: Executable;
  readonly graph: FlatGraph;
  readonly appends: readonly Required<Append>[];
  /** With the flags of its checks last, if it has any. */
  readonly outputBytes: readonly Dim[];
  readonly checks: number;
  readonly milliseconds: number;
  /** Those of an ordinary run, and the input that each is. */
  readonly args: Argument[];
  readonly places: readonly number[];
  /** Counts a run, and says whether the weights among `args` are still there. */
  admit(): boolean;
}

/** The caches as they were after one step. */
export interface CacheVersion {
  readonly rows: number;
  /** The first cache. While it is retained, so are all the others. */
  readonly anchor: Storage;
  /** The step, or else for the first version the status of each of the program's inputs. */
  readonly run?: RunStatus;
  readonly links?: readonly (StatusLink | undefined)[];
}

export class CacheLoop {
  /** Each cache's positions among the inputs and the outputs, and those of the other outputs. */
  readonly appends: LoopProgram['appends'];
  readonly results: readonly number[];
  private readonly wholes: readonly GrowingBuffer[];
  private readonly outputs: DeviceBuffer[] = [];
  private readonly slots: readonly number[];
  private readonly capacity: number;
  private versions = 0;

  /** `rows` are those of the latest version. `varying` are the positions of the inputs that each step is given. */
  private constructor(
    private readonly program: LoopProgram,
    inputs: readonly Storage[],
    private readonly varying: readonly number[],
    private rows: number,
  ) {
    const { appends, outputBytes, places } = program;
    this.appends = appends;
    this.wholes = appends.map(({ input }) => inputs[input].growing as GrowingBuffer);
    this.capacity = Math.min(...this.wholes.map(({ buffer }, i) => Math.floor(buffer.capacity / this.bytesOf(i, 1))));
    this.results = [...outputBytes.keys()].filter((output) => !appends.some((append) => append.output === output));
    this.slots = varying.map((input) => places.indexOf(input));
  }

  /**
   * Takes all the spare room of the caches among `inputs`, if they have any and are the longest of their versions. The
   * caller must retain or release each version's anchor.
   */
  static open(program: LoopProgram, inputs: readonly Storage[], varying: readonly number[]) {
    const pasts = program.appends.map(({ input }) => inputs[input]);
    const rows = pasts[0].bytes / (program.appends[0].rowBytes as number);
    if (new Set(pasts.map(({ growing }) => growing)).add(undefined).size <= pasts.length) return undefined;
    const loop = new CacheLoop(program, inputs, varying, rows);
    const isLongest = ({ growing, bytes }: Storage, i: number): boolean =>
      bytes === loop.bytesOf(i, rows) && growing?.longest === bytes;
    if (loop.capacity === rows || !pasts.every(isLongest)) return undefined;
    for (const [i, whole] of loop.wholes.entries()) whole.addView(loop.bytesOf(i, loop.capacity));
    return { loop, version: loop.versionOf({ rows, links: inputs.map(({ status }) => status) }) };
  }

  /**
   * Queues a step on the latest version, with the inputs that are `varying`. It gives nothing if only an ordinary run can
   * do that, as when the caches are full.
   */
  step(from: CacheVersion, inputs: readonly Storage[], binding: Binding) {
    const { program, rows, outputs, wholes } = this;
    const { context, appends, args } = program;
    const { device, statuses } = context;
    if (from.rows !== rows || rows === this.capacity || context.observer || context.warmups > 0) return undefined;
    statuses.makeRoom();
    for (const [i, slot] of this.slots.entries()) {
      if (slot >= 0) args[slot] = ArrayBuffer.isView(args[slot]) ? (inputs[i].host as HostArray) : inputs[i].onDevice();
    }
    for (let i = 0; i < appends.length; i++)
      outputs[appends[i].output] = device.tailOf(wholes[i].buffer, rows * (appends[i].rowBytes as number));
    const results: Storage[] = [];
    let isQueued = false;
    try {
      for (const output of this.results) {
        const result = new Storage(device, binding.of(program.outputBytes[output]));
        outputs[output] = result.buffer = device.allocate(result.bytes);
        results.push(result);
      }
      // Making room for the results may have dropped the transforms of weights.
      if (!program.admit()) return undefined;
      program.executable.run(args, outputs, binding);
      isQueued = true;
    } finally {
      context.transforms.inUse = undefined;
      if (!isQueued) for (const { buffer } of results) device.free(buffer as DeviceBuffer);
    }
    context.runs++;
    advanceBackground(program.milliseconds);
    const run = this.statusOf(from, inputs, program.checks > 0 ? results.pop()?.buffer : undefined);
    for (const [i, result] of results.entries()) result.status = run && { run, output: this.results[i] };
    return { results, version: this.versionOf({ rows: ++this.rows, run }) };
  }

  /** One of a version's caches, in the order of the program's appends. The caller must retain or release it. */
  storageOf({ rows, run, links }: Omit<CacheVersion, 'anchor'>, cache: number): Storage {
    const { input, output } = this.program.appends[cache];
    const storage = new Storage(this.program.context.device, this.bytesOf(cache, rows));
    storage.growing = this.wholes[cache];
    storage.buffer = storage.growing.buffer;
    storage.status = run ? { run, output } : links?.[input];
    storage.growing.addView(storage.bytes);
    return storage;
  }

  private bytesOf(cache: number, rows: number): number {
    return rows * (this.program.appends[cache].rowBytes as number);
  }

  private versionOf({ rows, run, links }: Omit<CacheVersion, 'anchor'>): CacheVersion {
    const anchor = this.storageOf({ rows, run, links }, 0);
    this.versions++;
    anchor.watch(this.endVersion);
    return { rows, anchor, run, links };
  }

  private readonly endVersion = (): void => {
    if (--this.versions > 0) return;
    for (const [i, whole] of this.wholes.entries()) whole.release(this.bytesOf(i, this.capacity));
  };

  private statusOf(from: CacheVersion, inputs: readonly Storage[], buffer?: DeviceBuffer): RunStatus | undefined {
    const { graph, checks, appends, context } = this.program;
    const upstream = from.links?.slice() ?? [];
    for (const [i, input] of this.varying.entries()) upstream[input] = inputs[i].status;
    if (!buffer && !from.run?.open && !from.run?.failures && !upstream.some(isInDoubt)) return undefined;
    const run = new RunStatus(graph, upstream, buffer && { buffer, count: checks });
    run.carried = from.run && { run: from.run, pairs: appends };
    context.statuses.add(run);
    return run;
  }
}
