import { alignUp, type Coroutine, type Program } from '@sinter/core';
import type { ReplayHandle } from '@sinter/native';
import type { Resources } from '../device-context.js';
import { copyKernel, type Kernel } from '../kernels/index.js';
import { PackedLaunches } from '../launches.js';
import type { RunBlock } from '../run-block.js';
import { between, placeInArena, type Schedule } from './schedule.js';

const copyOf = (bytes: number, from: number, to: number) =>
  copyKernel(bytes % 4 === 0 ? { dtype: 'uint32', shape: [bytes / 4] } : { dtype: 'uint8', shape: [bytes] }, from, to);

/**
 * A program captured as a CUDA graph. Generated kernels find inputs and outputs through the run block, so those may
 * move freely. A library's kernels cannot: their buffers either keep the address that they were captured with, or, if
 * they are `moving`, are copied through a slot in the arena.
 */
export class Replay {
  private handle: ReplayHandle | undefined;
  private readonly addresses: Float64Array;
  /** Where the slots for the moving buffers' own addresses start. */
  private readonly outside: number;
  private readonly arena: number;
  private readonly bytes: number;
  private readonly fixed: readonly { readonly id: number; readonly address: number }[];
  private readonly followed: number[] = [];

  /** Notes where everything is now. It cannot run until it has been captured. */
  constructor(
    private readonly resources: Resources,
    private readonly program: Program,
    private readonly schedule: Schedule,
    private readonly block: RunBlock,
    current: Float64Array,
    isScalar: readonly boolean[],
    readonly moving: readonly number[],
  ) {
    const { pool } = resources;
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

    let slot = this.arena + schedule.bytes;
    for (const [i, id] of moving.entries()) {
      addresses[current.length + i] = addresses[id];
      addresses[id] = slot;
      slot += alignUp(program.buffers[id].bytes);
    }
    this.addresses = addresses;
    this.outside = current.length;
  }

  get isCaptured(): boolean {
    return this.handle !== undefined;
  }

  *capture(): Coroutine<void> {
    const { gpu, kernels } = this.resources;
    const copies: [before: Kernel[], after: Kernel[]] = [[], []];
    for (const [i, id] of this.moving.entries()) {
      const { bytes, place } = this.program.buffers[id];
      if (place.kind === 'input') copies[0].push(copyOf(bytes, this.outside + i, id));
      else copies[1].push(copyOf(bytes, id, this.outside + i));
      yield;
    }
    yield* kernels.prepare(copies.flat());
    const [before, after] = copies.map((list) => list.map((kernel) => kernels.launchOf(kernel)));
    const launches = new PackedLaunches(gpu, between(before, this.schedule, after));
    yield;
    this.handle = yield* launches.capture(this.addresses);
  }

  /** Whether everything that the graph points at is still where it was. */
  fits(current: Float64Array): boolean {
    const still = this.fixed.every(({ id, address }) => current[id] === address);
    return still && this.resources.pool.arenaFor(this.bytes) === this.arena;
  }

  run(current: Float64Array): void {
    const { addon, handle } = this.resources.gpu;
    this.block.setWords(this.followed, current);
    this.block.upload();
    addon.replay(handle, this.handle as ReplayHandle);
  }

  dispose(): void {
    const { addon, handle } = this.resources.gpu;
    if (this.handle) addon.releaseReplay(handle, this.handle);
    this.handle = undefined;
  }
}
