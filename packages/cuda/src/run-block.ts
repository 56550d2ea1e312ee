import { ALIGNMENT, type Argument, alignUp, bytesOf, type HostArray, type Step, standsAlone } from '@sinter/core';
import type { Gpu } from './gpu.js';
import { SIZE_IN_MEMORY } from './kernels/size-table.js';
import type { GpuBuffer, Pool } from './memory/pool.js';

/**
 * The little data that changes between runs of a program: its scalars, where its inputs and outputs are, and any sizes. It has a
 * fixed address, and is uploaded in one copy when any of it has changed.
 */
export class RunBlock {
  private readonly buffer: GpuBuffer;
  private readonly bytes: Uint8Array;
  private readonly words: Uint32Array;
  /** The addresses and sizes that `words` hold, as numbers. */
  private readonly stored: Float64Array;
  private readonly scalarOffsets = new Map<number, number>();
  private stale: boolean;

  /**
   * `scalarBytes` has, for each of the program's inputs and outputs, its size if it is a scalar and 0 if not. Those in
   * `forLibraries` are aligned as any other buffer is, because the libraries' plans assume it.
   */
  constructor(
    private readonly gpu: Gpu,
    private readonly pool: Pool,
    scalarBytes: readonly number[],
    forLibraries: ReadonlySet<number>,
  ) {
    let end = 8 * scalarBytes.length;
    for (const [index, bytes] of scalarBytes.entries()) {
      if (bytes === 0) continue;
      const offset = alignUp(end, forLibraries.has(index) ? ALIGNMENT : 16);
      this.scalarOffsets.set(index, offset);
      end = offset + bytes;
    }
    this.bytes = new Uint8Array(alignUp(end, 16));
    this.words = new Uint32Array(this.bytes.buffer);
    this.stored = new Float64Array(scalarBytes.length).fill(Number.NaN);
    this.buffer = pool.take(this.bytes.length);
    this.stale = this.scalarOffsets.size > 0;
  }

  /** The block for a program's steps, for arguments like `given`, its inputs and then its outputs, and for some `sizes`. */
  static for(gpu: Gpu, pool: Pool, steps: readonly Step[], given: readonly Argument[], sizes = 0): RunBlock {
    const scalarBytes = given.map((argument) => (ArrayBuffer.isView(argument) ? argument.byteLength : 0));
    const alone = steps.filter(({ body }) =>
      body.nodes.some(({ op }) => standsAlone(op) || op.kind === 'attentionGradient'),
    );
    return new RunBlock(
      gpu,
      pool,
      [...scalarBytes, ...new Array<number>(sizes).fill(0)],
      new Set(alone.flatMap((step) => step.inputs)),
    );
  }

  /** Stores a scalar, and gives its address. */
  setScalar(index: number, data: HostArray): number {
    const offset = this.scalarOffsets.get(index) as number;
    const bytes = bytesOf(data);
    for (let i = 0; i < bytes.length; i++) {
      this.stale ||= this.bytes[offset + i] !== bytes[i];
      this.bytes[offset + i] = bytes[i];
    }
    return this.buffer.address + offset;
  }

  /** Stores an address or a size. */
  setWord(index: number, word: number): void {
    this.stale ||= this.stored[index] !== word;
    this.stored[index] = word;
    const low = word >>> 0;
    const high = Math.floor(word / 2 ** 32) >>> 0;
    this.words[2 * index] = low;
    this.words[2 * index + 1] = high;
  }

  /** Stores the words at `indices`. Most are as they were. */
  setWords(indices: readonly number[], words: Float64Array): void {
    const { stored } = this;
    for (let i = 0; i < indices.length; i++)
      if (stored[indices[i]] !== words[indices[i]]) this.setWord(indices[i], words[indices[i]]);
  }

  /** What a generated kernel takes in place of an address, to look it up here when it runs. */
  referenceTo(index: number): number {
    return this.buffer.address + 8 * index + 1;
  }

  /** The same in place of a size, for a kernel that takes its sizes so. */
  sizeAt(index: number): number {
    return SIZE_IN_MEMORY + this.buffer.address + 8 * index;
  }

  upload(): void {
    if (this.stale) this.gpu.addon.upload(this.gpu.handle, this.buffer.address, this.bytes);
    this.stale = false;
  }

  dispose(): void {
    this.pool.giveBack(this.buffer);
  }
}
