import {
  ArenaPlanner,
  type Argument,
  alignUp,
  Background,
  type Binding,
  boundProgram,
  type Coroutine,
  complete,
  type DeviceBuffer,
  type Dims,
  describeStep,
  dim,
  type Executable,
  type GeneralProgram,
  hasSymbolicAttributes,
  type Program,
  SharedWork,
  type Step,
  type StepReport,
  together,
} from '@sinter/core';
import type { DeviceContext } from '../device-context.js';
import type { GpuBuffer } from '../pool.js';
import { RunBlock } from '../run-block.js';
import { errorAt, forStep, warnOfNoTuning } from '../step-errors.js';
import type { Chosen } from '../tuning/chooser.js';
import { type GeneralChoice, GeneralChooser } from './choices.js';
import { type GeneralLaunch, GeneralLaunches } from './launch-list.js';

/** At this run its kernels are compiled again with their plain sizes, and its plain steps are tuned, in the background. */
const TUNE_FROM = 8;

/** A step whose sizes are all plain is chosen for and tuned as in an exact program. */
type StepChoice = Chosen | GeneralChoice;

/** Tuning replaces it whole. */
interface Implementation {
  readonly choices: readonly StepChoice[];
  readonly launches: GeneralLaunches;
  /** The distinct sizes that steps need at the start of the scratch. */
  readonly staged: Dims;
}

const isPlain = ({ body }: Step): boolean =>
  body.nodes.every(({ op, dims }) => dim.areNumbers(dims) && !hasSymbolicAttributes(op));

/**
 * A general program on the GPU. Each run places its intermediates, evaluates its sizes and queues its launches, which
 * takes about as long as launching a CUDA graph that had to be updated would.
 */
export class GeneralExecutable implements Executable {
  /** Set by `load`. */
  private implementation!: Implementation;
  private readonly chooser: GeneralChooser;
  /** Its plain steps, as a program. */
  private readonly plain: Program;
  private readonly planner: ArenaPlanner;
  /** Those of its buffers, then the steps' scratch, then the matmuls' workspace. */
  private readonly addresses: Float64Array;
  private readonly tuning = new SharedWork<'tuning', void>();
  private background: Background<void> | undefined;
  private block: RunBlock | undefined;
  private tuned = false;
  private runs = 0;

  private constructor(
    private readonly context: DeviceContext,
    private readonly program: GeneralProgram,
    example: Binding,
  ) {
    this.chooser = new GeneralChooser(context, program.policy, example);
    this.plain = boundProgram({ ...program, steps: program.steps.filter(isPlain) }, example);
    this.planner = new ArenaPlanner(program.blocks);
    this.addresses = new Float64Array(this.plain.buffers.length + 2);
  }

  static *load(context: DeviceContext, program: GeneralProgram, example: Binding): Coroutine<Executable> {
    const executable = new GeneralExecutable(context, program, example);
    yield* executable.adopt(yield* together(program.steps.map((step) => forStep(step, executable.guess(step)))));
    return executable;
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding?: Binding): void {
    const { addon, nvtx } = this.context.gpu;
    this.context.pool.budget.retryOnOutOfMemory(() => this.bind(inputs, outputs, binding as Binding));
    if (nvtx) addon.pushRange(`Sinter program of ${this.program.steps.length} steps`);
    try {
      this.implementation.launches.run(this.addresses);
    } catch (error) {
      // The run's results are lost anyway, and going through the steps one by one finds the one to name.
      this.forEachStep(binding as Binding, (launches) => launches.run(this.addresses));
      throw error;
    } finally {
      if (nvtx) addon.popRange();
    }
    if (++this.runs < TUNE_FROM || this.tuned) return;
    this.background ??= new Background(this.optimise(), (error) => warnOfNoTuning(this.context, error));
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding?: Binding): number[] {
    const { pool, tuner } = this.context;
    pool.budget.retryOnOutOfMemory(() => this.bind(inputs, outputs, binding as Binding));
    const times = this.forEachStep(binding as Binding, (launches) =>
      complete(tuner.time(launches.bound, this.addresses)),
    );
    // Timing repeats each step, which spoils the results of those that work in place.
    this.run(inputs, outputs, binding);
    return times;
  }

  /** The room is measured now, while the limit of the session that asks is in force. */
  optimise(): Coroutine<void> {
    const { room } = this.context.pool.budget;
    return this.tuning.obtain('tuning', () => this.improve(room));
  }

  describe(): StepReport[] {
    return this.implementation.choices.map((choice, i) => {
      const step = describeStep(this.program.steps[i].body);
      if (!('candidate' in choice)) {
        return { ...step, engine: choice.call ? 'cuBLASLt' : 'generated', detail: `${choice.name}, any size` };
      }
      const { engine, name } = choice.candidate;
      return { ...step, engine, detail: choice.final ? name : `${name}, not tuned yet` };
    });
  }

  dispose(): void {
    this.background?.cancel();
    this.chooser.dispose();
    this.block?.dispose();
  }

  private *guess(step: Step): Coroutine<StepChoice> {
    if (!isPlain(step)) return yield* this.chooser.choose(step.body, false);
    const chosen = yield* this.context.chooser.guess(step, this.plain);
    yield* this.context.kernels.prepare(chosen.candidate.kernels);
    return chosen;
  }

  private *improve(room: number): Coroutine<void> {
    if (this.tuned) return;
    const { steps } = this.program;
    const { choices } = this.implementation;
    const symbolic = steps.filter((step) => !isPlain(step));
    const specialised = yield* together(symbolic.map(({ body }) => this.chooser.choose(body, true)));
    const guesses = choices.filter((choice) => 'candidate' in choice);
    const tuned = [...(yield* this.context.chooser.improve(this.plain, guesses, room))];
    yield* this.adopt(choices.map((choice) => ('candidate' in choice ? tuned : specialised).shift() as StepChoice));
    this.tuned = true;
  }

  private *adopt(choices: readonly StepChoice[]): Coroutine<void> {
    const launches: GeneralLaunch[] = [];
    for (const [i, choice] of choices.entries()) {
      yield* this.context.kernels.prepare(('candidate' in choice ? choice.candidate : choice).kernels);
      launches.push(...this.launchesOf(this.program.steps[i], choice));
      yield;
    }
    const staged = new Set(choices.map((choice) => ('candidate' in choice ? choice.candidate.scratch : choice.staged)));
    this.implementation = { choices, launches: new GeneralLaunches(this.context.gpu, launches), staged: [...staged] };
  }

  private launchesOf({ body, inputs, outputs }: Step, choice: StepChoice): GeneralLaunch[] {
    const { gpu, kernels } = this.context;
    const scratch = this.plain.buffers.length;
    const own: GeneralLaunch[] = [];
    if ('candidate' in choice) {
      for (const { grid, sizes = [], ...launch } of kernels.launchesOf(choice.candidate)) {
        own.push({ ...launch, sizes, blocks: grid?.blocks ?? 0, threads: grid?.threads ?? 0 });
      }
    } else {
      for (const kernel of choice.kernels) {
        const { task, slots } = kernels.launchOf(kernel);
        own.push({ task, slots, sizes: kernel.sizes, blocks: kernel.blocks, threads: kernel.threads });
      }
      const { call } = choice;
      const workspace = inputs.length + outputs.length + 1;
      if (call) own.splice(call.at, 0, call.matmul.launchOn([...call.slots, workspace]));
    }
    const slots = [...inputs, ...outputs, scratch, scratch + 1];
    const label = gpu.nvtx ? describeStep(body).ops : undefined;
    return own.map((launch) => ({ ...launch, label, slots: launch.slots.map((operand) => slots[operand]) }));
  }

  /** Gives `use` each step's launches, at the sizes and with the algorithms of the run that is bound. */
  private forEachStep<Result>(binding: Binding, use: (launches: GeneralLaunches) => Result): Result[] {
    return this.program.steps.map((step, i) => {
      try {
        const launches = new GeneralLaunches(this.context.gpu, this.launchesOf(step, this.implementation.choices[i]));
        launches.bind(binding);
        return use(launches);
      } catch (cause) {
        throw errorAt(step, cause);
      }
    });
  }

  /** Sets the run's sizes and addresses. If there is no room, it throws before anything is launched. */
  private bind(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding: Binding): void {
    const { addresses, program } = this;
    const { gpu, pool } = this.context;
    const { launches, staged } = this.implementation;
    const given = [...inputs, ...outputs];
    this.block ??= RunBlock.for(gpu, pool, program.steps, given);
    for (const [id, argument] of given.entries()) {
      addresses[id] = ArrayBuffer.isView(argument)
        ? this.block.setScalar(id, argument)
        : (argument as GpuBuffer).address;
    }
    const { offsets, arenaBytes } = this.planner.place((block) => binding.of(program.blocks[block].bytes));
    const scratchBytes = alignUp(staged.reduce<number>((most, bytes) => Math.max(most, binding.of(bytes)), 0));
    const arena = pool.arenaFor(arenaBytes + scratchBytes + launches.bind(binding));
    for (let block = 0; block < offsets.length; block++) addresses[given.length + block] = arena + offsets[block];
    addresses[addresses.length - 2] = arena + arenaBytes;
    addresses[addresses.length - 1] = arena + arenaBytes + scratchBytes;
    this.block.upload();
  }
}
