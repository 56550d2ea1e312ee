// A general program as CUDA graphs, for one whose sizes change at every run but whose launches seldom do, as a decoder's
// steps. Kernels look their symbolic sizes up in the run block, so one graph serves while the grids stay the same.

import {
  ArenaPlanner,
  alignUp,
  type Binding,
  type Dim,
  dim,
  type GeneralProgram,
  Lru,
  outerBuffers,
  type Program,
  type ProgramBuffer,
  type SymInt,
} from '@sinter/core';
import type { DeviceContext } from '../device-context.js';
import { Replay } from '../exact/replay.js';
import { Replayer } from '../exact/replayer.js';
import type { Schedule } from '../exact/schedule.js';
import type { Launch } from '../launches.js';
import type { RunBlock } from '../run-block.js';
import type { GeneralLaunch } from './launch-list.js';

const MAX_GRAPHS = 8;
/** An intermediate whose size is symbolic gets a power of two of bytes, and at least this many. */
const MIN_ROOM = 1 << 16;

const symbolicAmong = (sizes: readonly Dim[]): SymInt[] => [...new Set(sizes.filter(dim.isSymbolic))];

const roomFor = (bytes: Dim, binding: Binding): number =>
  typeof bytes === 'number' ? bytes : Math.max(MIN_ROOM, 2 ** Math.ceil(Math.log2(binding.of(bytes))));

export class GeneralReplays {
  /** The sizes that kernels look up. They follow the addresses in the run block. */
  readonly sizes: readonly SymInt[];
  private readonly grids: readonly SymInt[];
  private readonly extents: readonly SymInt[];
  private readonly replayers = new Lru<string, Replayer>(MAX_GRAPHS, (replayer) => replayer.reset());
  private readonly pinned: readonly number[];
  private readonly pinnedAt: number[] = [];
  private binding!: Binding;

  /** `addresses` are those of the run at hand. `staged` are the sizes that steps need of the scratch. */
  constructor(
    private readonly context: DeviceContext,
    private readonly program: GeneralProgram,
    private readonly launches: readonly GeneralLaunch[],
    private readonly staged: readonly Dim[],
    private readonly addresses: Float64Array,
  ) {
    this.sizes = symbolicAmong(launches.flatMap(({ sizes }) => sizes));
    this.grids = symbolicAmong(launches.map(({ blocks }) => blocks));
    this.extents = symbolicAmong([...program.blocks.map(({ bytes }) => bytes), ...staged]);
    const touched = new Set(launches.flatMap(({ threads, slots }) => (threads > 0 ? [] : slots)));
    this.pinned = [...touched].filter((id) => id < program.outerBytes.length);
  }

  /** Queues the run as a graph, if one is ready. `isScalar` is for each of the program's inputs and outputs. */
  run(binding: Binding, block: RunBlock, isScalar: readonly boolean[]): boolean {
    const { addresses, pinnedAt, sizes } = this;
    this.binding = binding;
    const key = `${binding.shapeOf(this.grids)} ${this.extents.map((bytes) => roomFor(bytes, binding))}`;
    const replayer = this.replayers.obtain(
      key,
      () => new Replayer(addresses, (isMoving) => this.replayFor(block, isScalar, isMoving), this.replayers.size === 0),
    );
    for (const id of this.pinned) {
      if (pinnedAt[id] !== undefined && pinnedAt[id] !== addresses[id]) replayer.noteMove(id);
      pinnedAt[id] = addresses[id];
    }
    const replay = replayer.forRun();
    if (!replay) return false;
    for (let i = 0; i < sizes.length; i++) block.setWord(isScalar.length + i, binding.of(sizes[i]));
    replay.run(addresses);
    return true;
  }

  dispose(): void {
    this.replayers.clear();
  }

  private replayFor(block: RunBlock, isScalar: readonly boolean[], isMoving: (id: number) => boolean): Replay {
    const { program, binding, pinned } = this;
    const rooms = program.blocks.map(({ bytes }) => roomFor(bytes, binding));
    const { offsets, arenaBytes } = new ArenaPlanner(program.blocks).place((block) => rooms[block]);
    const buffers = [
      ...outerBuffers(binding.shapeOf(program.outerBytes), program.inputCount),
      ...rooms.map(
        (bytes, i): ProgramBuffer => ({ bytes, capacity: bytes, place: { kind: 'arena', offset: offsets[i] } }),
      ),
    ];
    const placed: Program = { ...program, buffers, arenaBytes };
    const argumentOf = (size: Dim): number =>
      typeof size === 'number' ? size : block.sizeAt(isScalar.length + this.sizes.indexOf(size));
    const launches = this.launches
      .filter(({ blocks, threads }) => threads === 0 || binding.of(blocks) > 0)
      .map(
        ({ sizes, blocks, threads, programmatic, ...launch }, i): Launch => ({
          ...launch,
          sizes: sizes.map(argumentOf),
          grid: threads > 0 ? { blocks: binding.of(blocks), threads, programmatic } : undefined,
          after: i > 0 ? [i - 1] : [],
        }),
      );
    const bytes = arenaBytes + alignUp(Math.max(0, ...this.staged.map((size) => roomFor(size, binding))));
    const schedule: Schedule = { launches, scratch: [arenaBytes, bytes], bytes, pinned };
    return new Replay(this.context, placed, schedule, block, this.addresses, isScalar, pinned.filter(isMoving));
  }
}
