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
  lastIndependentRuns,
  type Program,
  SharedWork,
  type Step,
  type StepReport,
  together,
} from '@sinter/core';
import type { DeviceContext } from '../device-context.js';
import { type Batch, batchesOf } from '../exact/batches.js';
import { withSizesInMemory } from '../kernels/size-table.js';
import type { Kernel } from '../kernels/writer.js';
import type { GpuBuffer } from '../memory/pool.js';
import { RunBlock } from '../run-block.js';
import { errorAt, forStep, warnOfNoTuning } from '../step-errors.js';
import type { Chosen } from '../tuning/chooser.js';
import { type GeneralChoice, GeneralChooser } from './choices.js';
import { type GeneralLaunch, GeneralLaunches } from './launch-list.js';
import { GeneralReplays } from './replays.js';

/** At this run its kernels are compiled again with their plain sizes, and its plain steps are tuned, in the background. */
const TUNE_FROM = 8;
/** A decoder's kernels have their sizes from the start, and a step is too short to share the GPU with the tuner so soon. */
const TUNE_DECODER_FROM = 2048;

/** A step whose sizes are all plain is chosen for and tuned as in an exact program. */
type StepChoice = Chosen | GeneralChoice;

/** Tuning replaces it whole. */
interface Implementation {
  readonly choices: readonly StepChoice[];
  readonly launches: GeneralLaunches;
  /** The distinct sizes that steps need at the start of the scratch. */
  readonly staged: Dims;
  readonly replays?: GeneralReplays;
}

const isPlain = ({ body }: Step): boolean =>
  body.nodes.every(({ op, dims }) => dim.areNumbers(dims) && !hasSymbolicAttributes(op));

/**
 * A general program on the GPU. Each run places its intermediates, evaluates its sizes and queues its launches, which
 * takes about as long as launching a CUDA graph that had to be updated would. A decoder's step is replayed instead.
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
  private isScalar: readonly boolean[] = [];
  private tuned = false;
  private runs = 0;

  private constructor(
    private readonly context: DeviceContext,
    private readonly program: GeneralProgram,
    example: Binding,
    /** For each step that shares a launch, its batch. */
    private readonly batches: ReadonlyMap<number, Batch>,
  ) {
    this.chooser = new GeneralChooser(context, program.policy, example, program.decodes);
    const steps = program.steps.filter((step, i) => isPlain(step) && !batches.has(i));
    this.plain = boundProgram({ ...program, steps }, example);
    this.planner = new ArenaPlanner(program.blocks);
    this.addresses = new Float64Array(this.plain.buffers.length + 2);
  }

  static *load(context: DeviceContext, program: GeneralProgram, example: Binding): Coroutine<Executable> {
    const runs = program.decodes === 'step' ? lastIndependentRuns(program) : [];
    const batches = (yield* batchesOf(program.steps, runs)).flatMap(({ kernel, ...rest }) => {
      const batch = { ...rest, kernel: withSizesInMemory(kernel) };
      return batch.steps.map((step) => [step, batch] as const);
    });
    const executable = new GeneralExecutable(context, program, example, new Map(batches));
    yield* executable.adopt(yield* together(program.steps.map((step, i) => forStep(step, executable.guess(i)))));
    return executable;
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], given?: Binding): void {
    const { gpu, pool } = this.context;
    const { replays } = this.implementation;
    const binding = given as Binding;
    if (gpu.nvtx) gpu.addon.pushRange(`Sinter program of ${this.program.steps.length} steps`);
    try {
      const block = pool.budget.retryOnOutOfMemory(() => this.bindArguments(inputs, outputs));
      const isQueued = replays && pool.budget.retryOnOutOfMemory(() => replays.run(binding, block, this.isScalar));
      if (!isQueued) this.runDirectly(block, binding);
    } finally {
      if (gpu.nvtx) gpu.addon.popRange();
    }
    if (++this.runs < (this.program.decodes ? TUNE_DECODER_FROM : TUNE_FROM) || this.tuned) return;
    this.background ??= new Background(this.optimise(), (error) => warnOfNoTuning(this.context, error));
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[], binding?: Binding): number[] {
    const { pool, tuner } = this.context;
    pool.budget.retryOnOutOfMemory(() => this.place(this.bindArguments(inputs, outputs), binding as Binding));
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
    this.implementation.replays?.dispose();
    this.chooser.dispose();
    this.block?.dispose();
  }

  private *guess(index: number): Coroutine<StepChoice> {
    const [step, batch] = [this.program.steps[index], this.batches.get(index)];
    if (batch) {
      const place = batch.steps.indexOf(index);
      const { name, kernels } = batch.members[place];
      yield* this.context.kernels.prepare([batch.kernel]);
      return { name: `${name}, ${place + 1} of ${batch.steps.length} in one launch`, kernels, staged: 0 };
    }
    if (!isPlain(step)) return yield* this.chooser.choose(step.body, this.program.decodes !== undefined);
    const chosen = yield* this.context.chooser.guess(step, this.plain);
    yield* this.context.kernels.prepare(chosen.candidate.kernels);
    return chosen;
  }

  private *improve(room: number): Coroutine<void> {
    if (this.tuned) return;
    const { steps } = this.program;
    const { choices } = this.implementation;
    const symbolic = steps.filter((step, i) => !isPlain(step) && !this.batches.has(i));
    const specialised = yield* together(symbolic.map(({ body }) => this.chooser.choose(body, true)));
    const guesses = choices.filter((choice) => 'candidate' in choice);
    const tuned = [...(yield* this.context.chooser.improve(this.plain, guesses, room))];
    const improved = (choice: StepChoice): StepChoice =>
      ('candidate' in choice ? tuned : specialised).shift() as StepChoice;
    yield* this.adopt(choices.map((choice, i) => (this.batches.has(i) ? choice : improved(choice))));
    this.tuned = true;
  }

  private *adopt(choices: readonly StepChoice[]): Coroutine<void> {
    const { context, program } = this;
    const launches: GeneralLaunch[] = [];
    for (const [i, choice] of choices.entries()) {
      const batch = this.batches.get(i);
      yield* context.kernels.prepare(
        batch ? [batch.kernel] : ('candidate' in choice ? choice.candidate : choice).kernels,
      );
      if (!batch) launches.push(...this.launchesOf(program.steps[i], choice));
      else if (batch.steps[0] === i) launches.push(this.launchOf(batch.kernel));
      yield;
    }
    const staged = [...new Set(choices.map((each) => ('candidate' in each ? each.candidate.scratch : each.staged)))];
    // cuBLASLt's launches inside a graph cannot be given other sizes.
    const isReplayed = program.decodes === 'step' && program.policy.replay && !launches.some(({ matmul }) => matmul);
    const replays = isReplayed ? new GeneralReplays(context, program, launches, staged, this.addresses) : undefined;
    this.implementation?.replays?.dispose();
    this.block?.dispose();
    this.block = undefined;
    this.implementation = { choices, launches: new GeneralLaunches(context.gpu, launches), staged, replays };
  }

  private launchOf(kernel: Kernel): GeneralLaunch {
    const { task, slots, grid } = this.context.kernels.launchOf(kernel);
    return {
      task,
      slots,
      sizes: kernel.sizes,
      blocks: kernel.blocks,
      threads: kernel.threads,
      programmatic: grid?.programmatic,
    };
  }

  private launchesOf({ body, inputs, outputs }: Step, choice: StepChoice): GeneralLaunch[] {
    const { gpu, kernels } = this.context;
    const scratch = this.plain.buffers.length;
    const own: GeneralLaunch[] = [];
    if ('candidate' in choice) {
      for (const { grid, sizes = [], ...launch } of kernels.launchesOf(choice.candidate)) {
        own.push({
          ...launch,
          sizes,
          blocks: grid?.blocks ?? 0,
          threads: grid?.threads ?? 0,
          programmatic: grid?.programmatic,
        });
      }
    } else {
      own.push(...choice.kernels.map((kernel) => this.launchOf(kernel)));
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
  private runDirectly(block: RunBlock, binding: Binding): void {
    this.context.pool.budget.retryOnOutOfMemory(() => this.place(block, binding));
    try {
      this.implementation.launches.run(this.addresses);
    } catch (error) {
      // The run's results are lost anyway, and going through the steps one by one finds the one to name.
      this.forEachStep(binding, (launches) => launches.run(this.addresses));
      throw error;
    }
  }

  /** Notes where this run's inputs and outputs are. */
  private bindArguments(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): RunBlock {
    const { addresses, context } = this;
    if (!this.block) {
      const given = [...inputs, ...outputs];
      const sizes = this.implementation.replays?.sizes.length;
      this.block = RunBlock.for(context.gpu, context.pool, this.program.steps, given, sizes);
      this.isScalar = given.map((argument) => ArrayBuffer.isView(argument) && argument.byteLength > 0);
    }
    for (let id = 0; id < inputs.length + outputs.length; id++) {
      const given = id < inputs.length ? inputs[id] : outputs[id - inputs.length];
      addresses[id] = ArrayBuffer.isView(given) ? this.block.setScalar(id, given) : (given as GpuBuffer).address;
    }
    return this.block;
  }

  /** Sets the run's sizes, and places its intermediates. If there is no room, it throws before anything is launched. */
  private place(block: RunBlock, binding: Binding): void {
    const { addresses, program } = this;
    const { launches, staged } = this.implementation;
    const { offsets, arenaBytes } = this.planner.place((each) => binding.of(program.blocks[each].bytes));
    const scratchBytes = alignUp(staged.reduce<number>((most, bytes) => Math.max(most, binding.of(bytes)), 0));
    const arena = this.context.pool.arenaFor(arenaBytes + scratchBytes + launches.bind(binding));
    for (let each = 0; each < offsets.length; each++)
      addresses[program.outerBytes.length + each] = arena + offsets[each];
    addresses[addresses.length - 2] = arena + arenaBytes;
    addresses[addresses.length - 1] = arena + arenaBytes + scratchBytes;
    block.upload();
  }
}
