import {
  type Argument,
  type DeviceBuffer,
  describeStep,
  type Executable,
  inflate,
  messageOf,
  type Program,
  SinterError,
  type StepReport,
  standsAlone,
} from '@sinter/core';
import type { Launch } from '@sinter/native';
import { type Batch, batchesOf } from './batches.js';
import { generatedCandidate } from './candidates/families.js';
import type { Chooser, Chosen } from './chooser.js';
import { backwardSteps } from './directions.js';
import { type Kernel, reversed } from './kernels/index.js';
import type { GpuBuffer } from './pool.js';
import { Replay } from './replay.js';
import type { Resources } from './resources.js';
import { RunBlock } from './run-block.js';
import { type Piece, placeInArena, type Schedule, scheduleOf } from './schedule.js';
import type { Tuner } from './tuner.js';

/** A program is captured at this run, and tuned from that one on. */
const CAPTURE_AT = 3;
const TUNE_FROM = 16;
/** Tuning goes on in slices of about this long, one for each run, so that no run stalls for long. */
const SLICE_MILLISECONDS = 20;
/** Kernels that are compiled side by side in one slice. */
const SLICE_KERNELS = 16;
/** A buffer that has not moved for this many runs is taken to have settled. It doubles each time that one does. */
const SETTLING_RUNS = 32;

/** Another thread can spoil a capture, as it does when it closes its libraries. */
const MOST_FAILED_CAPTURES = 4;

export interface Workshop extends Resources {
  readonly chooser: Chooser;
  readonly tuner: Tuner;
}

/**
 * A program on the GPU. It runs at once on guesses, is replayed as a CUDA graph if it repeats, and is tuned if it is
 * hot.
 */
export class CudaExecutable implements Executable {
  private chosen: readonly Chosen[];
  private readonly improved: Chosen[] = [];
  private readonly batches = new Map<number, Batch>();
  private schedule: Schedule;
  private replay: Replay | undefined;
  private capturesLeft = MOST_FAILED_CAPTURES;
  private tuned: boolean;
  private runs = 0;

  /**
   * The program's inputs and outputs are its first buffers. For each: whether it is a scalar, and when it last moved.
   */
  private isScalar: readonly boolean[] = [];
  private readonly movedAt: number[] = [];
  private settlingRuns = SETTLING_RUNS;
  private readonly addresses: Float64Array;
  private block: RunBlock | undefined;

  constructor(
    private readonly workshop: Workshop,
    private readonly program: Program,
  ) {
    this.addresses = new Float64Array(program.buffers.length + program.steps.length);
    for (const batch of batchesOf(program)) for (const step of batch.steps) this.batches.set(step, batch);
    this.chosen = program.steps.map((step, i) => {
      if (this.batches.has(i)) return { candidate: generatedCandidate(inflate(step.body), false), final: true };
      return this.forStep(i, () => workshop.chooser.guess(step, program));
    });
    this.tuned = this.chosen.every(({ final }) => final);
    this.schedule = this.makeSchedule();
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void {
    if (++this.runs >= TUNE_FROM && !this.tuned) this.tune(performance.now() + SLICE_MILLISECONDS);
    const block = this.bind(inputs, outputs);
    const repeats = this.program.policy.replay && this.runs >= CAPTURE_AT && this.schedule.launches.length > 1;
    const replay = repeats ? this.currentReplay(block) : undefined;
    if (replay) {
      replay.run(this.addresses);
      return;
    }
    const { addon, handle } = this.workshop.gpu;
    this.prepareDirectRun(block);
    try {
      addon.run(handle, this.schedule.launches, this.addresses);
    } catch (error) {
      // The run's results are lost anyway, and going through the steps one by one finds the one to name.
      for (const i of this.chosen.keys()) this.forStep(i, () => addon.run(handle, this.launchesOf(i), this.addresses));
      throw error;
    }
  }

  get launches(): readonly Launch[] {
    return this.schedule.launches;
  }

  /** Runs other launches in place of its own, which they must equal in all but their grids. */
  runAs(launches: readonly Launch[], inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void {
    const { addon, handle } = this.workshop.gpu;
    this.prepareDirectRun(this.bind(inputs, outputs));
    addon.run(handle, launches, this.addresses);
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): number[] {
    this.prepareDirectRun(this.bind(inputs, outputs));
    const { gpu, tuner } = this.workshop;
    const times = this.chosen.map((_, i) => this.forStep(i, () => tuner.time(this.launchesOf(i), this.addresses)));
    // Timing repeats each step, which spoils the results of those that work in place.
    gpu.addon.run(gpu.handle, this.schedule.launches, this.addresses);
    return times;
  }

  optimise(): void {
    if (!this.tuned) this.tune(Infinity);
  }

  keepPlain(): void {
    this.capturesLeft = 0;
    this.tuned = true;
  }

  describe(): StepReport[] {
    return this.chosen.map(({ candidate, final }, i) => {
      const batch = this.batches.get(i)?.steps;
      const state = batch
        ? `, ${batch.indexOf(i) + 1} of ${batch.length} in one launch`
        : final
          ? ''
          : ', not tuned yet';
      const scratch =
        candidate.scratch >= 2 ** 20 ? `, ${Math.round(candidate.scratch / 2 ** 20)} MiB of workspace` : '';
      const detail = candidate.name + scratch + state;
      return { ...describeStep(this.program.steps[i].body), engine: candidate.engine, detail };
    });
  }

  dispose(): void {
    this.dropReplay();
    this.block?.dispose();
  }

  /** Names the step in whatever error `work` throws. */
  private forStep<Result>(index: number, work: () => Result): Result {
    try {
      return work();
    } catch (cause) {
      const { ops, shapes } = describeStep(this.program.steps[index].body);
      const code = cause instanceof SinterError ? cause.code : 'DEVICE';
      throw new SinterError(code, `${ops}: ${messageOf(cause)} (${shapes})`, { cause });
    }
  }

  private launchesOf(index: number, backwards = false): Launch[] {
    const { body, inputs, outputs } = this.program.steps[index];
    const slots = [...inputs, ...outputs, this.program.buffers.length + index];
    const { candidate } = this.chosen[index];
    const kernels = backwards ? candidate.kernels.map(reversed) : candidate.kernels;
    const launches = this.workshop.tuner.launchesOf({ ...candidate, kernels });
    const label = this.workshop.gpu.nvtx ? `${describeStep(body).ops} (${candidate.name})` : undefined;
    return launches.map((launch) => ({ ...launch, label, slots: launch.slots.map((operand) => slots[operand]) }));
  }

  private makeSchedule(): Schedule {
    const { steps } = this.program;
    const { kernels } = this.workshop;
    kernels.prepare(this.chosen.flatMap(({ candidate }, i) => this.batches.get(i)?.kernel ?? candidate.kernels));
    const backwards = backwardSteps(this.program, (i) => this.chosen[i].candidate.engine === 'generated');
    const pieces = steps.flatMap((step, i): Piece[] => {
      const batch = this.batches.get(i);
      if (!batch)
        return [
          { ...step, step: i, launches: this.launchesOf(i, backwards[i]), scratch: this.chosen[i].candidate.scratch },
        ];
      if (batch.steps[0] !== i) return [];
      const members = batch.steps.map((member) => steps[member]);
      const [inputs, outputs] = [members.flatMap(({ inputs }) => inputs), members.flatMap(({ outputs }) => outputs)];
      return [{ inputs, outputs, step: i, lane: step.lane, launches: [kernels.launchOf(batch.kernel)], scratch: 0 }];
    });
    return scheduleOf(this.program, pieces);
  }

  /** Improves steps until the deadline. The program goes on as it was until the last of them is done. */
  private tune(deadline: number): void {
    const { chooser, kernels } = this.workshop;
    const { steps } = this.program;
    const fresh: Kernel[] = [];
    const inTime = (): boolean =>
      performance.now() < deadline && (deadline === Infinity || fresh.length < SLICE_KERNELS);
    for (let i = this.improved.length; i < steps.length && inTime(); i++) {
      const current = this.chosen[i];
      this.improved.push(
        current.final ? current : this.forStep(i, () => chooser.improve(steps[i], current, this.program)),
      );
      if (!current.final) fresh.push(...this.improved[i].candidate.kernels);
    }
    kernels.prepare(fresh);
    if (this.improved.length < steps.length) return;
    this.chosen = this.improved;
    this.schedule = this.makeSchedule();
    this.tuned = true;
    this.dropReplay();
  }

  /** Notes where this run's inputs and outputs are. */
  private bind(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): RunBlock {
    const { addresses, movedAt } = this;
    if (!this.block) {
      const scalarBytes = [...inputs, ...outputs].map((given) => (ArrayBuffer.isView(given) ? given.byteLength : 0));
      const alone = this.program.steps.filter(({ body }) => standsAlone(body.nodes[body.outputs[0]].op));
      const { gpu, pool } = this.workshop;
      this.block = new RunBlock(gpu, pool, scalarBytes, new Set(alone.flatMap((step) => step.inputs)));
      this.isScalar = scalarBytes.map((bytes) => bytes > 0);
    }
    for (let id = 0; id < inputs.length + outputs.length; id++) {
      const given = id < inputs.length ? inputs[id] : outputs[id - inputs.length];
      const address = ArrayBuffer.isView(given) ? this.block.setScalar(id, given) : (given as GpuBuffer).address;
      if (addresses[id] !== address && addresses[id] !== 0) movedAt[id] = this.runs;
      addresses[id] = address;
    }
    return this.block;
  }

  private prepareDirectRun(block: RunBlock): void {
    placeInArena(this.program, this.schedule, this.workshop.pool.arenaFor(this.schedule.bytes), this.addresses);
    block.upload();
  }

  private currentReplay(block: RunBlock): Replay | undefined {
    if (this.capturesLeft === 0) return undefined;
    const isMoving = (id: number): boolean => this.runs - this.movedAt[id] < this.settlingRuns;
    const fits = this.replay?.fits(this.addresses);
    if (fits && this.replay?.moving.every(isMoving)) return this.replay;
    const moving = this.schedule.pinned.filter(isMoving);
    if (fits) this.settlingRuns *= 2;
    this.dropReplay();
    try {
      this.replay = new Replay(
        this.workshop,
        this.program,
        this.schedule,
        block,
        this.addresses,
        this.isScalar,
        moving,
      );
    } catch (error) {
      if (error instanceof SinterError && error.code === 'OUT_OF_MEMORY') throw error;
      if (--this.capturesLeft > 0) return undefined;
      const warning = `A program could not be captured as a CUDA graph, and runs step by step: ${messageOf(error)}`;
      process.emitWarning(warning, { code: 'SINTER_NO_CAPTURE' });
    }
    return this.replay;
  }

  private dropReplay(): void {
    this.replay?.dispose();
    this.replay = undefined;
  }
}
