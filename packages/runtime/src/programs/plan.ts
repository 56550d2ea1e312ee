import {
  type Append,
  type Argument,
  type Assumption,
  type Binding,
  byteCountOf,
  type Compilation,
  type Coroutine,
  compileGeneral,
  compileGraph,
  complete,
  type Device,
  type DeviceBuffer,
  type Dims,
  type Executable,
  type FlatGraph,
  flatten,
  type GeneralProgram,
  type Graph,
  type HostArray,
  isOutOfMemory,
  type Policy,
  type Program,
  printable,
  type Refusals,
  type Shape,
  type Step,
  type StepReport,
  timeOf,
  together,
  type Update,
  workIn,
} from '@sinter/core';
import { isInDoubt, RunStatus, StatusLog } from '../evaluation/status.js';
import type { GrowingBuffer } from '../storage/growing-buffer.js';
import { Storage } from '../storage/storage.js';
import { Appends } from './appends.js';
import { CacheLoop } from './cache-loop.js';
import { policyOn } from './device-policy.js';
import { countRun, type Prepared, type WeightTransform, WeightTransforms, withOutputs } from './prepared-weights.js';
import { Verdicts } from './weight-assumptions.js';

export interface Observer {
  /** Whether runs go step by step, to be timed. */
  readonly timed: boolean;
  ran(plan: Plan, milliseconds: readonly number[] | undefined, binding: Binding | undefined): void;
}

/** What the plans of one device share. */
export class PlanContext {
  readonly transforms: WeightTransforms;
  readonly statuses: StatusLog;
  readonly verdicts: Verdicts;
  observer: Observer | undefined;
  /** How many calls of `warmup` are under way. */
  warmups = 0;
  compiled = 0;
  /** How many of those were for hot shapes. */
  hot = 0;
  runs = 0;
  /** How often a cache could not be appended to where it lay. */
  cacheCopies = 0;
  private readonly warned = new Set<string>();

  constructor(readonly device: Device) {
    this.transforms = new WeightTransforms(device);
    this.statuses = new StatusLog(device);
    this.verdicts = new Verdicts(device);
  }

  warnOnce(warning: string, code: string): void {
    if (this.warned.size < this.warned.add(warning).size) process.emitWarning(printable(warning), { code });
  }
}

export interface LoadOptions {
  readonly policy: Policy;
  readonly updates: readonly Update[];
  readonly refused: Refusals;
  /** With this, the graph's sizes are symbolic, and the plan is general. */
  readonly example: Binding | undefined;
  /** Those of the first run's inputs that are known. */
  readonly inputs: readonly (Storage | undefined)[];
}

export interface RunOptions {
  /** The sizes, for a general plan. */
  readonly binding?: Binding;
  /** Whether nothing will read an input again. One that an output replaces is then overwritten, and loses its buffer. */
  readonly isDonated?: (input: number) => boolean;
  /** For a graph whose checks have positions among these for messages. */
  readonly messages?: readonly string[];
}

/** A graph, compiled and loaded on a device. */
export class Plan {
  /** What keeps it from serving other sizes, for `describe`. */
  pins: readonly string[] = [];
  /** The least that a run should take on the device, at the example's sizes. */
  readonly milliseconds: number;
  private readonly graph: FlatGraph;
  private readonly checks: number;
  private readonly outputBytes: Dims;
  private readonly isScalar: readonly boolean[];
  /** Set from `optimise` to the next run, which completes a warm-up. */
  private warming = false;
  private isDisposed = false;

  private constructor(
    private readonly context: PlanContext,
    graph: Graph,
    private readonly compilation: Compilation<Program | GeneralProgram>,
    private readonly executable: Executable,
    private readonly transform: WeightTransform | undefined,
  ) {
    const { costs } = context.device.target;
    this.milliseconds = this.steps.reduce((sum, { body }) => sum + timeOf(workIn(body), costs), 0) / 1000;
    this.graph = flatten(graph);
    this.checks = this.graph.nodes.filter(({ op }) => op.kind === 'check').length;
    this.outputBytes = [...graph.outputs.map(byteCountOf), ...(this.checks > 0 ? [this.checks] : [])];
    this.isScalar = graph.parameters.map(({ op }) => op.kind === 'parameter' && op.role === 'scalar');
    context.compiled++;
  }

  /** Compiles a graph, and loads its program and the transform of its weights side by side. */
  static *load(context: PlanContext, graph: Graph, options: LoadOptions): Coroutine<Plan> {
    for (;;) {
      // Loading may show the device that a fused primitive of its own is not to be trusted.
      const { fused } = context.device.target;
      const isStale = (): boolean => fused.some((kind) => !context.device.target.fused.includes(kind));
      try {
        const plan = yield* Plan.loadOnce(context, graph, options);
        if (!isStale()) return plan;
        plan.dispose();
      } catch (error) {
        if (!isStale()) throw error;
      }
    }
  }

  private static *loadOnce(
    context: PlanContext,
    graph: Graph,
    { policy, updates, refused, example, inputs }: LoadOptions,
  ): Coroutine<Plan> {
    const { device, transforms } = context;
    const compilation = example
      ? yield* compileGeneral(graph, example.env, policyOn(device, policy), device.target, updates, refused)
      : yield* compileGraph(graph, policyOn(device, policy), device.target, updates, refused);
    const { prepare, main } = compilation;
    const transform = prepare && (yield* transforms.acquire(prepare));
    const weights = prepare?.inputs.map((place) => inputs[place]);
    const loaded: { executable?: Executable; plan?: Plan } = {};
    function* loadMain({ program } = main): Coroutine<void> {
      loaded.executable = yield* 'env' in program
        ? device.loadGeneral(program, example as Binding)
        : device.load(program);
    }
    try {
      const areKnown = transform && weights?.every((weight) => weight !== undefined);
      yield* together([loadMain(), ...(areKnown ? [transform.loadFor(weights as Storage[])] : [])]);
      loaded.plan = new Plan(context, graph, compilation, loaded.executable as Executable, transform);
      return loaded.plan;
    } finally {
      if (!loaded.plan) loaded.executable?.dispose();
      if (!loaded.plan && transform) transforms.release(transform);
    }
  }

  get assumptions(): readonly Assumption[] {
    return this.compilation.assumptions;
  }

  get steps(): readonly Step[] {
    return this.compilation.main.program.steps;
  }

  /** Queues a run. The caller must retain each result, or release it. */
  run(inputs: readonly Storage[], options: RunOptions = {}): Storage[] {
    try {
      return this.queue(inputs, options);
    } finally {
      this.context.transforms.inUse = undefined;
    }
  }

  /** A loop over the caches among `inputs`, if the program is general and adds one row to each in place. */
  openLoop(inputs: readonly Storage[], varying: readonly number[]): ReturnType<typeof CacheLoop.open> {
    const { context, executable, graph, outputBytes, checks, milliseconds, transform } = this;
    const { prepare, main, appends } = this.compilation;
    const { program } = main;
    const addsRow = (append: Append): append is Required<Append> =>
      append.input !== undefined &&
      typeof append.rowBytes === 'number' &&
      'env' in program &&
      program.outerBytes[program.inputCount + append.output] === append.rowBytes;
    if (appends.length === 0 || !appends.every(addsRow)) return undefined;
    const prepared = prepare && transform?.apply(inputs, prepare.inputs);
    const admit = (): boolean => {
      if (this.isDisposed || (prepared && !transform?.results.has(prepared))) return false;
      context.transforms.inUse = prepared;
      if (prepared) countRun(prepared, false);
      return true;
    };
    const [args, places] = [this.argumentsOf(inputs, prepared), main.inputs];
    return CacheLoop.open(
      { context, executable, graph, appends, outputBytes, checks, milliseconds, args, places, admit },
      inputs,
      varying,
    );
  }

  /** Does all compiling and tuning. */
  tune(): Coroutine<void> {
    return this.executable.optimise();
  }

  /** As `tune`, for a warm-up, whose run also offloads the weights that only their transforms read. */
  *optimise(): Coroutine<void> {
    yield* this.tune();
    this.warming = true;
  }

  describe(): StepReport[] {
    const { pins } = this;
    return this.executable
      .describe()
      .map((step, i) => (i === 0 && pins.length > 0 ? { ...step, pins: [...pins] } : step));
  }

  dispose(): void {
    this.isDisposed = true;
    this.executable.dispose();
    if (this.transform) this.context.transforms.release(this.transform);
  }

  private queue(inputs: readonly Storage[], { binding, isDonated, messages }: RunOptions): Storage[] {
    const { device, observer, statuses } = this.context;
    const { prepare, appends } = this.compilation;
    statuses.makeRoom();
    const prepared = prepare && this.transform?.apply(inputs, prepare.inputs);
    this.context.transforms.inUse = prepared;
    const args = this.argumentsOf(inputs, prepared);
    const donors = isDonated && !observer?.timed ? this.donorsAmong(inputs, isDonated) : undefined;
    const launch = (outputs: readonly DeviceBuffer[]): void => {
      if (this.context.warmups > 0) complete(this.optimise());
      if (prepared) countRun(prepared, this.warming);
      this.warming = false;
      if (!observer?.timed) this.launch(args, outputs, binding, donors);
      observer?.ran(this, observer.timed ? this.executable.profile(args, outputs, binding) : undefined, binding);
    };
    const sizes = binding ? binding.shapeOf(this.outputBytes) : (this.outputBytes as Shape);
    const appended = new Appends(device, sizes);
    let buffers: DeviceBuffer[];
    try {
      appended.place(appends, inputs, binding);
      const given = Object.assign(
        appended.tails,
        donors?.map(({ buffer }) => buffer),
      );
      buffers = withOutputs(device, sizes, launch, given);
    } catch (error) {
      appended.undo();
      throw error;
    }
    if (donors) for (const donor of donors) if (donor) donor.buffer = undefined;
    this.context.runs++;
    this.context.cacheCopies += appended.copied;
    return this.resultsIn(buffers, appended.wholes, sizes, inputs, messages);
  }

  private argumentsOf(inputs: readonly Storage[], prepared: Prepared | undefined): Argument[] {
    const places = this.compilation.main.inputs;
    const args = new Array<Argument>(places.length);
    for (let i = 0; i < args.length; i++) {
      const index = places[i];
      if (index >= inputs.length) args[i] = prepared?.buffers[index - inputs.length] as DeviceBuffer;
      else args[i] = this.isScalar[index] ? (inputs[index].host as HostArray) : inputs[index].onDevice();
    }
    return args;
  }

  /** For each output that has one, the input whose buffer it takes over. */
  private donorsAmong(inputs: readonly Storage[], isDonated: (input: number) => boolean): Storage[] {
    const { main } = this.compilation;
    const donors: Storage[] = [];
    for (const { input, output } of main.program.updates) {
      if (isDonated(main.inputs[input])) donors[output] = inputs[main.inputs[input]];
    }
    return donors;
  }

  /** A run's buffers as results, which are in doubt until its checks and those of its inputs are known to have passed. */
  private resultsIn(
    buffers: DeviceBuffer[],
    growing: readonly (GrowingBuffer | undefined)[],
    sizes: Shape,
    inputs: readonly Storage[],
    messages?: readonly string[],
  ): Storage[] {
    const { device, statuses } = this.context;
    const flags = this.checks > 0 ? { buffer: buffers.pop() as DeviceBuffer, count: this.checks } : undefined;
    const inDoubt = flags || inputs.some(({ status }) => isInDoubt(status));
    const upstream = inDoubt && inputs.map(({ status }) => status);
    const run = upstream ? new RunStatus(this.graph, upstream, flags, messages) : undefined;
    if (run) statuses.add(run);
    return buffers.map((buffer, output) => {
      const storage = new Storage(device, sizes[output]);
      storage.growing = growing[output];
      storage.buffer = storage.growing?.buffer ?? buffer;
      storage.status = run && { run, output };
      return storage;
    });
  }

  private launch(
    args: readonly Argument[],
    outputs: readonly DeviceBuffer[],
    binding?: Binding,
    donors?: readonly Storage[],
  ): void {
    try {
      this.executable.run(args, outputs, binding);
    } catch (error) {
      // Memory runs out before anything is launched. Any other failure may have left an update half done.
      if (donors && !isOutOfMemory(error)) for (const donor of donors) if (donor) donor.error = error;
      throw error;
    }
  }
}
