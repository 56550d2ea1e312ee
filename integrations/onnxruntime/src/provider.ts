import type { HostArray, StepReport, Value } from '@sinter/core';
import type { OrtClaim, OrtGraph, OrtHooks, OrtModel, OrtTensor } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import { branchesOf } from './branches.js';
import { claim } from './claim.js';
import { DeviceTensors } from './device-tensors.js';
import type { Eventually } from './eventually.js';
import { withExternalConstants } from './external-constants.js';
import { Placement } from './placement.js';
import { Constants } from './programs/constants.js';
import type { SessionContext } from './programs/lowering.js';
import { Partition } from './programs/partition.js';
import { type Compiled, compiledOf, type Fork, type Route, type Sketch, sketchOf, waysThrough } from './routes.js';

type Results = { token: number; shape: readonly number[] }[];

/** The execution provider of one session: it answers what ONNX Runtime asks. */
export class Provider implements OrtHooks {
  readonly runtime: Runtime;
  readonly tensors: DeviceTensors;
  readonly placement = new Placement();
  /** While above 0, each program is tuned before it runs. */
  warmups = 0;
  private readonly constants: Constants;
  private readonly partitions: Compiled[] = [];
  /** Of the graph that was offered last, which in the end is the main one. */
  private sketch: Sketch | undefined;

  constructor(readonly target: SessionContext) {
    this.runtime = target.runtime;
    this.tensors = new DeviceTensors(this.runtime);
    this.constants = new Constants(target);
  }

  /** How to run the loaded model without ONNX Runtime, if all its nodes are claimed. */
  waysThrough(model: OrtModel): Route | Fork | undefined {
    return waysThrough(model, this.sketch, this.partitions);
  }

  /** Starts compiling a model that is one partition, whose inputs are the model's own. */
  anticipate(): void {
    if (this.partitions.length === 1) this.partitions[0].partition.anticipate();
  }

  claim(graph: OrtGraph): OrtClaim {
    const { groups, refusals } = claim(withExternalConstants(graph));
    const branches = branchesOf(graph);
    this.sketch = branches.size > 0 ? sketchOf(graph) : undefined;
    this.placement.noteRefusals(refusals.filter(({ node }) => !branches.has(node)));
    for (const node of branches) this.placement.noteBranch(node);
    return { groups, singles: [...branches].map((node) => graph.nodes.indexOf(node)) };
  }

  async compile(graph: OrtGraph): Promise<number> {
    this.placement.notePartition(graph);
    const partition = await Partition.load(this.target, withExternalConstants(graph), this.constants);
    return this.partitions.push(compiledOf(partition, graph)) - 1;
  }

  compute({ partition, inputs }: { partition: number; inputs: OrtTensor[] }): Eventually<Results> {
    const { runtime, tensors } = this;
    const values: Value[] = [];
    const release = (): void => {
      for (const value of values) runtime.release(value);
    };
    const named = (results: Value[]): Results =>
      results.map((value) => ({ token: tensors.add(value), shape: value.shape }));
    let results: Eventually<Value[]> | undefined;
    try {
      for (const tensor of inputs) values.push(tensors.hold(tensor));
      results = this.queue(this.partitions[partition].partition, values);
      return results instanceof Promise ? results.finally(release).then(named) : named(results);
    } finally {
      if (!(results instanceof Promise)) release();
    }
  }

  /** Runs a partition, and gives held results. It is a promise only if something must be downloaded or compiled first. */
  queue(partition: Partition, inputs: readonly Value[]): Eventually<Value[]> {
    return this.queueIfReady(partition, inputs) ?? this.queueWhenReady(partition, inputs);
  }

  /** As `queue`, but it does nothing where that would be a promise. */
  queueIfReady(partition: Partition, inputs: readonly Value[]): Value[] | undefined {
    const { isHostInput } = partition;
    const elements = new Array<HostArray | undefined>(inputs.length).fill(undefined);
    for (let i = isHostInput.indexOf(true); i >= 0; i = isHostInput.indexOf(true, i + 1)) {
      elements[i] = this.runtime.peek(inputs[i]);
      if (!elements[i]) return undefined;
    }
    const call = partition.callOf(inputs, elements);
    return this.warmups === 0 && partition.find(call) ? this.limited(() => partition.run(call, inputs)) : undefined;
  }

  /** As `queue`, but it blocks instead. */
  queueNow(partition: Partition, inputs: readonly Value[]): Value[] {
    const elements = inputs.map((input, i) => (partition.isHostInput[i] ? this.runtime.read(input) : undefined));
    return this.limited(() => partition.run(partition.callOf(inputs, elements), inputs));
  }

  copy({ from, to }: { from: OrtTensor; to: OrtTensor }): Promise<void> | undefined {
    return this.limited(() => this.tensors.copy(from, to));
  }

  move(from: number, to: number): void {
    this.tensors.move(from, to);
  }

  /** Charges the tensors that `work` makes to the session, whose `memoryLimit` they must fit. */
  limited<Result>(work: () => Result): Result {
    return this.runtime.limited(this.target.settings, work);
  }

  steps(): StepReport[] {
    return this.partitions.flatMap(({ partition }) => partition.explain());
  }

  dispose(): void {
    for (const { partition } of this.partitions.splice(0)) partition.dispose();
    this.constants.dispose();
    this.tensors.clear();
  }

  private async queueWhenReady(partition: Partition, inputs: readonly Value[]): Promise<Value[]> {
    const tune = this.warmups > 0;
    const reads = inputs.map((input, i) => (partition.isHostInput[i] ? this.runtime.readAsync(input) : undefined));
    const call = partition.callOf(inputs, await Promise.all(reads));
    if (tune || !partition.find(call)) await partition.prepare(call, tune);
    return this.limited(() => partition.run(call, inputs));
  }
}
