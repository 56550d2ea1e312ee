import {
  type Argument,
  byteLengthOf,
  type Compilation,
  compileGraph,
  type Device,
  type DeviceBuffer,
  type Executable,
  type FlatGraph,
  flatten,
  type Graph,
  type HostArray,
  type Precision,
  type StepReport,
} from '@sinter/core';
import { type WeightTransform, WeightTransforms, withOutputs } from './prepared-weights.js';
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

  constructor(
    private readonly context: PlanContext,
    graph: Graph,
    precision: Precision,
  ) {
    this.graph = flatten(graph);
    this.checks = this.graph.nodes.filter(({ op }) => op.kind === 'check').length;
    this.outputBytes = [...graph.outputs.map(byteLengthOf), ...(this.checks > 0 ? [this.checks] : [])];
    this.isScalar = graph.parameters.map(({ op }) => op.kind === 'parameter' && op.role === 'scalar');
    this.compilation = compileGraph(graph, precision, context.device.fused);
    const { prepare, main } = this.compilation;
    this.transform = prepare && context.transforms.acquire(prepare);
    try {
      this.executable = context.device.load(main.program);
    } catch (error) {
      if (this.transform) context.transforms.release(this.transform);
      throw error;
    }
    context.compiled++;
  }

  /** Queues a run. The caller must retain each result, or release it. */
  run(inputs: readonly Storage[]): Storage[] {
    const { device, observer, statuses } = this.context;
    const { prepare, main } = this.compilation;
    statuses.makeRoom();
    const prepared = prepare && this.transform?.apply(prepare.inputs.map((index) => inputs[index]));
    const args = main.inputs.map((index): Argument => {
      if (index >= inputs.length) return prepared?.[index - inputs.length] as DeviceBuffer;
      return this.isScalar[index] ? (inputs[index].host as HostArray) : inputs[index].onDevice();
    });
    const buffers = withOutputs(device, this.outputBytes, (outputs) => {
      if (this.context.warmups > 0) this.optimise();
      if (!observer?.timed) this.executable.run(args, outputs);
      observer?.ran(this, observer.timed ? this.executable.profile(args, outputs) : undefined);
    });
    this.context.runs++;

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
    this.executable.optimise();
  }

  describe(): StepReport[] {
    return this.executable.describe();
  }

  dispose(): void {
    this.executable.dispose();
    if (this.transform) this.context.transforms.release(this.transform);
  }
}
