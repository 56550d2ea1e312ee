import {
  type Argument,
  byteLengthOf,
  type Compilation,
  compileGraph,
  complete,
  type Device,
  type DeviceBuffer,
  type Executable,
  type FlatGraph,
  flatten,
  type Graph,
  type HostArray,
  type Policy,
  type Precision,
  type Program,
  SinterError,
  type StepReport,
  type Update,
} from '@sinter/core';
import { countRun, type WeightTransform, WeightTransforms, withOutputs } from './prepared-weights.js';
import type { Series } from './series.js';
import { isInDoubt, RunStatus, StatusLog } from './status.js';
import { Storage } from './storage.js';

export interface Observer {
  /** Whether runs go step by step, to be timed. */
  readonly timed: boolean;
  ran(plan: Plan, milliseconds: readonly number[] | undefined): void;
}

/** What the plans of one device share. */
export class PlanContext {
  readonly transforms: WeightTransforms;
  readonly statuses: StatusLog;
  observer: Observer | undefined;
  /** How many calls of `warmup` are under way. */
  warmups = 0;
  compiled = 0;
  runs = 0;

  constructor(readonly device: Device) {
    this.transforms = new WeightTransforms(device);
    this.statuses = new StatusLog(device);
  }
}

/** A graph, compiled and loaded on a device. */
export class Plan {
  readonly graph: FlatGraph;
  private readonly compilation: Compilation;
  private readonly executable: Executable;
  private readonly transform: WeightTransform | undefined;
  private readonly checks: number;
  private readonly outputBytes: readonly number[];
  private readonly isScalar: readonly boolean[];
  /** Set from `optimise` to the next run, which completes a warm-up. */
  private warming = false;

  constructor(
    private readonly context: PlanContext,
    graph: Graph,
    policy: Precision | Partial<Policy>,
    updates: readonly Update[] = [],
    series?: Series,
  ) {
    this.graph = flatten(graph);
    this.checks = this.graph.nodes.filter(({ op }) => op.kind === 'check').length;
    this.outputBytes = [...graph.outputs.map(byteLengthOf), ...(this.checks > 0 ? [this.checks] : [])];
    this.isScalar = graph.parameters.map(({ op }) => op.kind === 'parameter' && op.role === 'scalar');
    const lent = updates.length === 0 ? series?.load(this.graph, policy) : undefined;
    this.compilation = lent?.compilation ?? compileGraph(graph, policy, context.device.fused, updates);
    const { prepare, main } = this.compilation;
    this.transform = prepare && context.transforms.acquire(prepare);
    try {
      this.executable = lent?.executable ?? complete(context.device.load(main.program));
    } catch (error) {
      if (this.transform) context.transforms.release(this.transform);
      throw error;
    }
    if (series) this.executable.keepPlain?.();
    if (!lent) context.compiled++;
  }

  get program(): Program {
    return this.compilation.main.program;
  }

  /**
   * Queues a run. The caller must retain each result, or release it. An input that an output replaces is overwritten,
   * and loses its buffer, if `isSpent` says that nothing will read it again.
   */
  run(inputs: readonly Storage[], isSpent?: (input: number) => boolean): Storage[] {
    try {
      return this.queue(inputs, isSpent);
    } finally {
      this.context.transforms.inUse = undefined;
    }
  }

  private queue(inputs: readonly Storage[], isSpent?: (input: number) => boolean): Storage[] {
    const { device, observer, statuses } = this.context;
    const { prepare, main } = this.compilation;
    statuses.makeRoom();
    const prepared = prepare && this.transform?.apply(inputs, prepare.inputs);
    this.context.transforms.inUse = prepared;
    const args = new Array<Argument>(main.inputs.length);
    for (let i = 0; i < args.length; i++) {
      const index = main.inputs[i];
      if (index >= inputs.length) args[i] = prepared?.buffers[index - inputs.length] as DeviceBuffer;
      else args[i] = this.isScalar[index] ? (inputs[index].host as HostArray) : inputs[index].onDevice();
    }
    const donors = isSpent && !observer?.timed ? this.donorsAmong(inputs, isSpent) : undefined;
    const launch = (outputs: readonly DeviceBuffer[]): void => {
      if (this.context.warmups > 0) this.optimise();
      if (prepared) countRun(prepared, this.warming);
      this.warming = false;
      if (!observer?.timed) this.launch(args, outputs, donors);
      observer?.ran(this, observer.timed ? this.executable.profile(args, outputs) : undefined);
    };
    const given = donors?.map(({ buffer }) => buffer);
    const buffers = withOutputs(device, this.outputBytes, launch, given);
    if (donors) for (const donor of donors) if (donor) donor.buffer = undefined;
    this.context.runs++;
    return this.resultsIn(buffers, inputs);
  }

  /** For each output that has one, the input whose buffer it takes over. */
  private donorsAmong(inputs: readonly Storage[], isSpent: (input: number) => boolean): Storage[] {
    const { main } = this.compilation;
    const donors: Storage[] = [];
    for (const { input, output } of main.program.updates) {
      if (isSpent(main.inputs[input])) donors[output] = inputs[main.inputs[input]];
    }
    return donors;
  }

  /** A run's buffers as results, which are in doubt until its checks and those of its inputs are known to have passed. */
  private resultsIn(buffers: DeviceBuffer[], inputs: readonly Storage[]): Storage[] {
    const { device, statuses } = this.context;
    const flags = this.checks > 0 ? { buffer: buffers.pop() as DeviceBuffer, count: this.checks } : undefined;
    const inDoubt = flags || inputs.some(({ status }) => isInDoubt(status));
    const upstream = inDoubt && inputs.map(({ status }) => status);
    const run = upstream ? new RunStatus(this.graph, upstream, flags) : undefined;
    if (run) statuses.add(run);
    return buffers.map((buffer, output) => {
      const storage = new Storage(device, this.outputBytes[output]);
      storage.buffer = buffer;
      storage.status = run && { run, output };
      return storage;
    });
  }

  optimise(): void {
    complete(this.executable.optimise());
    this.warming = true;
  }

  describe(): StepReport[] {
    return this.executable.describe();
  }

  dispose(): void {
    this.executable.dispose();
    if (this.transform) this.context.transforms.release(this.transform);
  }

  private launch(args: readonly Argument[], outputs: readonly DeviceBuffer[], donors?: readonly Storage[]): void {
    try {
      this.executable.run(args, outputs);
    } catch (error) {
      // Memory runs out before anything is launched. Any other failure may have left an update half done.
      const untouched = error instanceof SinterError && error.code === 'OUT_OF_MEMORY';
      if (donors && !untouched) for (const donor of donors) if (donor) donor.error = error;
      throw error;
    }
  }
}
