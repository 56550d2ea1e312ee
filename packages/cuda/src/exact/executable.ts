import {
  type Argument,
  Background,
  type Coroutine,
  complete,
  type DeviceBuffer,
  describeStep,
  type Executable,
  independentRuns,
  type Program,
  SharedWork,
  type StepReport,
  together,
} from '@sinter/core';
import type { DeviceContext } from '../device-context.js';
import { reversed } from '../kernels/index.js';
import { type Launch, PackedLaunches } from '../launches.js';
import type { GpuBuffer } from '../memory/pool.js';
import { RunBlock } from '../run-block.js';
import { errorAt, forStep, warnOfNoTuning } from '../step-errors.js';
import type { Chosen } from '../tuning/chooser.js';
import { type Batch, batchesOf } from './batches.js';
import { backwardSteps } from './directions.js';
import { type DirectRun, resumeRun } from './refused-launches.js';
import { Replay } from './replay.js';
import { Replayer } from './replayer.js';
import { type Piece, placeInArena, type Schedule, scheduleOf } from './schedule.js';

/** Tuning starts in the background at this run. */
const TUNE_FROM = 16;

/** A choice for each step, and the launches that they make. Tuning replaces it whole. */
interface Implementation {
  readonly chosen: readonly Chosen[];
  readonly schedule: Schedule;
  readonly launches: PackedLaunches;
}

/**
 * A program on the GPU. It runs at once on guesses, is replayed as a CUDA graph if it repeats, and is tuned if it is
 * hot. No run waits for a capture or for tuning.
 */
export class CudaExecutable implements Executable {
  /** Set by `load`. */
  private implementation!: Implementation;
  private readonly batches = new Map<number, Batch>();
  private readonly replayer: Replayer;
  private readonly tuning = new SharedWork<'tuning', void>();
  private background: Background<void> | undefined;
  private tuned = false;
  private runs = 0;

  /** The program's inputs and outputs are its first buffers. For each: whether it is a scalar. */
  private isScalar: readonly boolean[] = [];
  private readonly addresses: Float64Array;
  private block: RunBlock | undefined;

  private constructor(
    private readonly context: DeviceContext,
    private readonly program: Program,
  ) {
    this.addresses = new Float64Array(program.buffers.length + program.steps.length);
    this.replayer = new Replayer(this.addresses, (isMoving) => {
      const { schedule } = this.implementation;
      const moving = schedule.pinned.filter(isMoving);
      return new Replay(context, program, schedule, this.block as RunBlock, this.addresses, this.isScalar, moving);
    });
  }

  /** Plans and compiles the steps side by side. It takes no GPU memory, so it may be cancelled anywhere. */
  static *load(context: DeviceContext, program: Program): Coroutine<CudaExecutable> {
    const executable = new CudaExecutable(context, program);
    for (const batch of yield* batchesOf(program.steps, yield* independentRuns(program)))
      for (const step of batch.steps) executable.batches.set(step, batch);
    yield* executable.adopt(yield* together(program.steps.map((step, i) => forStep(step, executable.guess(i)))));
    return executable;
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void {
    const block = this.bind(inputs, outputs);
    const repeats = this.program.policy.replay && this.implementation.schedule.launches.length > 1;
    const replay = repeats ? this.replayer.forRun() : undefined;
    if (replay) replay.run(this.addresses);
    else this.runDirectly(block);
    if (++this.runs >= TUNE_FROM && !this.tuned)
      this.background ??= new Background(this.tune(), (error) => warnOfNoTuning(this.context, error));
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): number[] {
    const { kernels, tuner } = this.context;
    const { chosen, launches } = this.implementation;
    complete(kernels.prepare(chosen.flatMap(({ candidate }) => candidate.kernels)));
    this.prepareDirectRun(this.bind(inputs, outputs));
    const times = this.program.steps.map((step, i) =>
      complete(forStep(step, tuner.time(this.launchesOf(i, chosen[i]), this.addresses))),
    );
    // Timing repeats each step, which spoils the results of those that work in place.
    launches.run(this.addresses);
    return times;
  }

  *optimise(): Coroutine<void> {
    yield* this.tune();
    const capture = this.replayer.pending;
    if (capture) yield capture;
  }

  describe(): StepReport[] {
    return this.implementation.chosen.map(({ candidate, final }, i) => {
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
    this.background?.cancel();
    this.replayer.reset();
    this.block?.dispose();
  }

  /** A first choice for a step, with its kernels prepared. */
  private *guess(index: number): Coroutine<Chosen> {
    const { chooser, kernels } = this.context;
    const [step, batch] = [this.program.steps[index], this.batches.get(index)];
    const chosen = batch
      ? { candidate: batch.members[batch.steps.indexOf(index)], final: true }
      : yield* chooser.guess(step, this.program);
    yield* kernels.prepare(batch ? [batch.kernel] : chosen.candidate.kernels);
    return chosen;
  }

  private launchesOf(index: number, { candidate }: Chosen, backwards = false): Launch[] {
    const { body, inputs, outputs } = this.program.steps[index];
    const slots = [...inputs, ...outputs, this.program.buffers.length + index];
    const kernels = backwards ? candidate.kernels.map(reversed) : candidate.kernels;
    const launches = this.context.kernels.launchesOf({ ...candidate, kernels });
    const label = this.context.gpu.nvtx ? `${describeStep(body).ops} (${candidate.name})` : undefined;
    return launches.map((launch) => ({ ...launch, label, slots: launch.slots.map((operand) => slots[operand]) }));
  }

  /** Schedules the choices. The program goes on as it was until the last moment. */
  private *adopt(chosen: readonly Chosen[]): Coroutine<void> {
    const { steps } = this.program;
    const { gpu, kernels } = this.context;
    yield* kernels.prepare(chosen.flatMap(({ candidate }, i) => this.batches.get(i)?.kernel ?? candidate.kernels));
    const backwards = backwardSteps(this.program, (i) => chosen[i].candidate.engine === 'generated');
    const pieces: Piece[] = [];
    for (const [i, step] of steps.entries()) {
      const batch = this.batches.get(i);
      if (!batch) {
        const launches = this.launchesOf(i, chosen[i], backwards[i]);
        pieces.push({ ...step, step: i, launches, scratch: chosen[i].candidate.scratch });
      } else if (batch.steps[0] === i) {
        const members = batch.steps.map((member) => steps[member]);
        const [inputs, outputs] = [members.flatMap(({ inputs }) => inputs), members.flatMap(({ outputs }) => outputs)];
        pieces.push({
          inputs,
          outputs,
          step: i,
          stream: step.stream,
          launches: [kernels.launchOf(batch.kernel)],
          scratch: 0,
        });
      }
      yield;
    }
    const schedule = scheduleOf(this.program, pieces);
    yield;
    this.implementation = { chosen, schedule, launches: new PackedLaunches(gpu, schedule.launches) };
    this.tuned = chosen.every(({ final }) => final);
    this.replayer.reset();
  }

  /** The room is measured now, while the limit of the session that asks is in force. */
  private tune(): Coroutine<void> {
    const { room } = this.context.pool.budget;
    return this.tuning.obtain('tuning', () => this.improve(room));
  }

  private *improve(room: number): Coroutine<void> {
    if (this.tuned) return;
    yield* this.adopt(yield* this.context.chooser.improve(this.program, this.implementation.chosen, room));
  }

  /** Notes where this run's inputs and outputs are. */
  private bind(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): RunBlock {
    const { addresses } = this;
    if (!this.block) {
      const given = [...inputs, ...outputs];
      this.block = RunBlock.for(this.context.gpu, this.context.pool, this.program.steps, given);
      this.isScalar = given.map((argument) => ArrayBuffer.isView(argument) && argument.byteLength > 0);
    }
    for (let id = 0; id < inputs.length + outputs.length; id++) {
      const given = id < inputs.length ? inputs[id] : outputs[id - inputs.length];
      const address = ArrayBuffer.isView(given) ? this.block.setScalar(id, given) : (given as GpuBuffer).address;
      if (addresses[id] !== address && addresses[id] !== 0) this.replayer.noteMove(id);
      addresses[id] = address;
    }
    return this.block;
  }

  private prepareDirectRun(block: RunBlock): void {
    const { schedule } = this.implementation;
    placeInArena(this.program, schedule, this.context.pool.arenaFor(schedule.bytes), this.addresses);
    block.upload();
  }

  /** Whether the run that `error` stopped could be finished on other engines, which later runs then keep. */
  private resume(error: unknown): boolean {
    const { program, addresses, implementation } = this;
    const run: DirectRun = {
      ...{ program, addresses, chosen: implementation.chosen, launches: implementation.schedule.launches },
      choose: (step) => complete(this.guess(step)),
      launchesOf: (step, chosen) => this.launchesOf(step, chosen),
    };
    const chosen = resumeRun(this.context, run, error);
    if (chosen) complete(this.adopt(chosen));
    return chosen !== undefined;
  }

  private runDirectly(block: RunBlock): void {
    const { chosen, launches } = this.implementation;
    this.prepareDirectRun(block);
    try {
      launches.run(this.addresses);
    } catch (error) {
      if (this.resume(error)) return;
      // The run's results are lost anyway, and going through the steps one by one finds the one to name.
      for (const [i, step] of this.program.steps.entries()) {
        try {
          new PackedLaunches(this.context.gpu, this.launchesOf(i, chosen[i])).run(this.addresses);
        } catch (cause) {
          throw errorAt(step, cause);
        }
      }
      throw error;
    }
  }
}
