import { alignUp, type Program } from '@sinter/core';
import type { Launch, ReplayHandle } from '@sinter/native';
import { copyKernel } from './kernels/index.js';
import type { Resources } from './resources.js';
import type { RunBlock } from './run-block.js';
import { between, placeInArena, type Schedule } from './schedule.js';

const copyOf = (bytes: number, from: number, to: number) =>
  copyKernel(bytes % 4 === 0 ? { dtype: 'uint32', shape: [bytes / 4] } : { dtype: 'uint8', shape: [bytes] }, from, to);

/**
 * A program captured as a CUDA graph. Generated kernels find inputs and outputs through the run block, so those may
 * move freely. A library's kernels cannot: their buffers either keep the address that they were captured with, or, if
 * they are `moving`, are copied through a slot in the arena.
 */
export class Replay {
  private readonly handle: ReplayHandle;
  private readonly arena: number;
  private readonly bytes: number;
  private readonly fixed: readonly { readonly id: number; readonly address: number }[];
  private readonly followed: number[] = [];

  constructor(
    private readonly resources: Resources,
    program: Program,
    schedule: Schedule,
    private readonly block: RunBlock,
    current: Float64Array,
    isScalar: readonly boolean[],
    readonly moving: readonly number[],
  ) {
    const { gpu, pool, kernels } = resources;
    this.fixed = schedule.pinned.filter((id) => !moving.includes(id)).map((id) => ({ id, address: current[id] }));
    this.bytes = moving.reduce((total, id) => total + alignUp(program.buffers[id].bytes), schedule.bytes);
    this.arena = pool.arenaFor(this.bytes);

    const addresses = new Float64Array(current.length + moving.length);
    addresses.set(current);
    placeInArena(program, schedule, this.arena, addresses);
    const fixed = new Set(this.fixed.map(({ id }) => id));
    for (const [id, scalar] of isScalar.entries()) {
      if (fixed.has(id) || scalar) continue;
      this.followed.push(id);
      addresses[id] = block.referenceTo(id);
    }

    const [before, after]: Launch[][] = [[], []];
    let slot = this.arena + schedule.bytes;
    for (const [i, id] of moving.entries()) {
      const { bytes, place } = program.buffers[id];
      const outside = current.length + i;
      addresses[outside] = addresses[id];
      addresses[id] = slot;
      slot += alignUp(bytes);
      if (place.kind === 'input') before.push(kernels.launchOf(copyOf(bytes, outside, id)));
      else after.push(kernels.launchOf(copyOf(bytes, id, outside)));
    }
    this.handle = gpu.addon.capture(gpu.handle, between(before, schedule, after), addresses, 1);
  }

  /** Whether everything that the graph points at is still where it was. */
  fits(current: Float64Array): boolean {
    const still = this.fixed.every(({ id, address }) => current[id] === address);
    return still && this.resources.pool.arenaFor(this.bytes) === this.arena;
  }

  run(current: Float64Array): void {
    const { addon, handle } = this.resources.gpu;
    for (const id of this.followed) this.block.setAddress(id, current[id]);
    this.block.upload();
    addon.replay(handle, this.handle);
  }

  dispose(): void {
    const { addon, handle } = this.resources.gpu;
    addon.releaseReplay(handle, this.handle);
  }
}
