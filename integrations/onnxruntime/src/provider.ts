import type { DType, HostArray, StepReport, Value } from '@sinter/core';
import type { OrtClaim, OrtGraph, OrtHooks, OrtTensor } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import { branchesOf } from './branches.js';
import { claim } from './claim.js';
import { DeviceTensors } from './device-tensors.js';
import { dtypeOf } from './element-types.js';
import { withExternalConstants } from './external-constants.js';
import { Placement } from './placement.js';
import { Constants } from './programs/constants.js';
import type { Target } from './programs/lowering.js';
import { Partition } from './programs/partition.js';

type Results = { token: number; shape: readonly number[]; dtype: DType }[];

/** The execution provider of one session: it answers what ONNX Runtime asks. */
export class Provider implements OrtHooks {
  readonly runtime: Runtime;
  readonly tensors: DeviceTensors;
  readonly placement = new Placement();
  /** While above 0, each program is tuned before it runs. */
  warmups = 0;
  private readonly constants: Constants;
  private readonly partitions: Partition[] = [];

  constructor(readonly target: Target) {
    this.runtime = target.runtime;
    this.tensors = new DeviceTensors(this.runtime);
    this.constants = new Constants(target);
  }

  /** The names of its inputs and outputs, if the model has just one partition. */
  get onlyPartition(): Pick<OrtGraph, 'inputs' | 'outputs'> | undefined {
    return this.partitions.length === 1 ? this.partitions[0] : undefined;
  }

  /** Starts compiling a model that is one partition, whose inputs are the model's own. */
  anticipate(): void {
    if (this.partitions.length === 1) this.partitions[0].anticipate();
  }

  claim(graph: OrtGraph): OrtClaim {
    const { groups, refusals } = claim(withExternalConstants(graph));
    const branches = branchesOf(graph);
    this.placement.noteRefusals(refusals.filter(({ node }) => !branches.has(node)));
    for (const node of branches) this.placement.noteBranch(node);
    return { groups, singles: [...branches].map((node) => graph.nodes.indexOf(node)) };
  }

  async compile(graph: OrtGraph): Promise<number> {
    this.placement.notePartition(graph);
    return this.partitions.push(await Partition.load(this.target, withExternalConstants(graph), this.constants)) - 1;
  }

  compute({ partition: id, inputs }: { partition: number; inputs: OrtTensor[] }): Results | Promise<Results> {
    const partition = this.partitions[id];
    const peek = (input: OrtTensor) => this.holding([input], ([value]) => this.runtime.peek(value));
    const peeked = inputs.map((input, i) => (partition.isHostInput[i] ? peek(input) : undefined));
    const isMissing = (i: number): boolean => partition.isHostInput[i] && !peeked[i];
    if (!inputs.some((_, i) => isMissing(i))) return this.run(partition, inputs, peeked);
    const fetched = Promise.all(inputs.map(async (input, i) => (isMissing(i) ? this.tensors.read(input) : peeked[i])));
    return fetched.then((elements) => this.run(partition, inputs, elements));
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
    return this.partitions.flatMap((partition) => partition.explain());
  }

  dispose(): void {
    for (const partition of this.partitions.splice(0)) partition.dispose();
    this.constants.dispose();
    this.tensors.clear();
  }

  private run(
    partition: Partition,
    inputs: OrtTensor[],
    elements: (HostArray | undefined)[],
  ): Results | Promise<Results> {
    const types = inputs.map(({ shape, type }) => ({ shape, dtype: dtypeOf(type) as DType }));
    const call = partition.callOf(types, elements);
    const queue = (): Results => {
      const results = this.holding(inputs, (values) => this.limited(() => partition.run(call, values)));
      return results.map((value) => ({ token: this.tensors.add(value), shape: value.shape, dtype: value.dtype }));
    };
    const tune = this.warmups > 0;
    return !tune && partition.find(call) ? queue() : partition.prepare(call, tune).then(queue);
  }

  private holding<T>(tensors: readonly OrtTensor[], use: (values: Value[]) => T): T {
    const values: Value[] = [];
    try {
      for (const tensor of tensors) values.push(this.tensors.hold(tensor));
      return use(values);
    } finally {
      for (const value of values) this.runtime.release(value);
    }
  }
}
