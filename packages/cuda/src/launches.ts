import type { Coroutine } from '@sinter/core';
import type { ReplayHandle, TaskHandle } from '@sinter/native';
import type { Gpu } from './gpu.js';
import { resultOf } from './jobs.js';

export interface Launch {
  readonly task: TaskHandle;
  /** Positions in a run's table of addresses. */
  readonly slots: readonly number[];
  /** Bytes to add to each of those addresses. */
  readonly offsets?: readonly number[];
  /** The integers that follow the addresses among its arguments. */
  readonly sizes?: readonly number[];
  /** For a kernel. */
  readonly grid?: {
    readonly blocks: number;
    readonly threads: number;
    /** In a CUDA graph, it may start before the launch that it waits for has ended: the kernel itself waits. */
    readonly programmatic?: boolean;
  };
  /** The earlier launches that it waits for in a CUDA graph. Without this, it waits for the one before it. */
  readonly after?: readonly number[];
  /** The name of its NVTX range. */
  readonly label?: string;
}

/** A launch's words, from its start. Its addresses come first among the arguments, and then its sizes. */
export const WORD = { task: 0, blocks: 1, threads: 2, count: 3, arguments: 4 } as const;

/** Launches as the flat words that the addon reads. They are packed once, and only addresses change between runs. */
export class PackedLaunches {
  /** A caller may change the blocks and the sizes between runs. */
  readonly words: Float64Array;
  /** Where each launch's words start. */
  readonly starts: readonly number[];
  private readonly tasks: TaskHandle[];
  private readonly labels: readonly string[] | undefined;
  /** Pairs of a word's position and the slot whose address it takes. */
  private readonly addressed: Uint32Array;
  /** Pairs of a word's position and an offset. */
  private readonly shifted: number[] = [];

  constructor(
    private readonly gpu: Gpu,
    private readonly launches: readonly Launch[],
  ) {
    const indices = new Map<TaskHandle, number>();
    const [words, addressed]: number[][] = [[], []];
    this.starts = launches.map(({ task, slots, offsets, sizes = [], grid }) => {
      const start = words.length;
      if (!indices.has(task)) indices.set(task, indices.size);
      words.push(indices.get(task) as number, grid?.blocks ?? 0, grid?.threads ?? 0, slots.length + sizes.length);
      for (const [i, offset] of offsets?.entries() ?? []) if (offset > 0) this.shifted.push(words.length + i, offset);
      for (const slot of slots) addressed.push(words.push(0) - 1, slot);
      words.push(...sizes);
      return start;
    });
    this.words = Float64Array.from(words);
    this.addressed = Uint32Array.from(addressed);
    this.tasks = [...indices.keys()];
    this.labels = launches.some(({ label }) => label) ? launches.map(({ label = '' }) => label) : undefined;
  }

  /** Gives another task to a launch, and to all that have the same. */
  replaceTask(launch: number, task: TaskHandle): void {
    this.tasks[this.words[this.starts[launch] + WORD.task]] = task;
  }

  /** The launches, with whatever a caller has changed. */
  current(): Launch[] {
    const { words, tasks } = this;
    return this.launches.map(({ slots, sizes = [], grid, ...launch }, i) => {
      const [start, first] = [this.starts[i], this.starts[i] + WORD.arguments + slots.length];
      return {
        ...launch,
        task: tasks[words[start + WORD.task]],
        slots,
        sizes: [...words.subarray(first, first + sizes.length)],
        grid: grid && { ...grid, blocks: words[start + WORD.blocks] },
      };
    });
  }

  /** Queues the launches one by one. */
  run(addresses: ArrayLike<number>): void {
    const { addon, handle } = this.gpu;
    addon.run(handle, this.tasks, this.wordsFor(addresses), this.labels);
  }

  /** Records them, `repeats` times over, as a CUDA graph, which the caller must release. */
  *capture(addresses: ArrayLike<number>, repeats = 1): Coroutine<ReplayHandle> {
    const { addon, handle } = this.gpu;
    const dependencies = Float64Array.from(
      this.launches.flatMap(({ grid, after }) => [grid?.programmatic ? 1 : 0, after?.length ?? -1, ...(after ?? [])]),
    );
    const job = addon.capture(handle, this.tasks, this.wordsFor(addresses), dependencies, repeats, this.labels);
    return yield* resultOf(addon, job);
  }

  private wordsFor(addresses: ArrayLike<number>): Float64Array {
    const { words, addressed, shifted } = this;
    for (let i = 0; i < addressed.length; i += 2) words[addressed[i]] = addresses[addressed[i + 1]];
    for (let i = 0; i < shifted.length; i += 2) words[shifted[i]] += shifted[i + 1];
    return words;
  }
}
