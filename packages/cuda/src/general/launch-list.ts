import { type Binding, type Dim, type Dims, dim, type SymInt } from '@sinter/core';
import type { Gpu } from '../gpu.js';
import { type Launch, PackedLaunches, WORD } from '../launches.js';
import type { GeneralMatmul } from './matmul.js';

/** A launch whose blocks and sizes may be symbolic. */
export interface GeneralLaunch extends Omit<Launch, 'sizes' | 'grid'> {
  readonly sizes: Dims;
  readonly blocks: Dim;
  /** It is 0 for a library's call. */
  readonly threads: number;
  readonly programmatic?: boolean;
  /** For a matmul, whose task is chosen at each run. Its workspace's size follows `sizes`. */
  readonly matmul?: GeneralMatmul;
}

/** Launches that are packed once. A run evaluates each distinct size, and writes it wherever it stands. */
export class GeneralLaunches {
  private readonly packed: PackedLaunches;
  /** For each distinct size, the words that hold it. */
  private readonly places = new Map<SymInt, number[]>();
  /** For each matmul, one of its launches, and the words that hold the size of its workspace. */
  private readonly calls = new Map<GeneralMatmul, { launch: number; words: number[] }>();

  constructor(gpu: Gpu, launches: readonly GeneralLaunch[]) {
    const { places, calls } = this;
    this.packed = new PackedLaunches(
      gpu,
      launches.map(({ sizes, blocks, threads, programmatic, matmul, ...launch }) => ({
        ...launch,
        sizes: [...sizes.map(dim.hint), ...(matmul ? [0] : [])],
        grid: { blocks: dim.hint(blocks), threads, programmatic },
      })),
    );
    const note = (size: Dim, word: number): void => {
      if (typeof size !== 'number') places.get(size)?.push(word) ?? places.set(size, [word]);
    };
    for (const [launch, { slots, sizes, blocks, matmul }] of launches.entries()) {
      const start = this.packed.starts[launch];
      const first = start + WORD.arguments + slots.length;
      note(blocks, start + WORD.blocks);
      for (const [i, size] of sizes.entries()) note(size, first + i);
      if (matmul && !calls.has(matmul)) calls.set(matmul, { launch, words: [] });
      if (matmul) calls.get(matmul)?.words.push(first + sizes.length);
    }
  }

  /** Sets the sizes of the next run, and gives the most workspace that any of its matmuls needs. */
  bind(binding: Binding): number {
    const { packed } = this;
    const fill = (words: readonly number[], value: number): void => {
      for (let i = 0; i < words.length; i++) packed.words[words[i]] = value;
    };
    for (const [size, words] of this.places) fill(words, binding.of(size));
    let most = 0;
    for (const [matmul, { launch, words }] of this.calls) {
      const { task, workspace } = matmul.at(binding);
      packed.replaceTask(launch, task);
      fill(words, workspace);
      most = Math.max(most, workspace);
    }
    return most;
  }

  /** The launches as they are bound. */
  get bound(): Launch[] {
    return this.packed.current();
  }

  run(addresses: ArrayLike<number>): void {
    this.packed.run(addresses);
  }
}
