import { complete, type Dims, type Pattern, type StepReport, type SymbolicType, type Value } from '@sinter/core';
import { type Linkage, withDonations } from './compiled-function.js';
import type { Call, GraphPrograms, Served, TracedGraph } from './graph-programs.js';

/** Traces a function for these sizes, which are symbolic if they can be. */
export type OpenTrace = (sizes: Dims) => TracedGraph;

export interface OpenGraph extends TracedGraph {
  readonly outputTypes: readonly SymbolicType[];
}

function callOf(sizes: readonly number[], trace: OpenTrace): Call<OpenGraph> {
  return {
    key: sizes.join(),
    numbers: sizes,
    isOpen: true,
    isTransient: true,
    *trace(pattern?: Pattern) {
      yield;
      const variables = sizes.map((size, i) => pattern?.expect(size === 0 ? 0 : pattern.variable(`n${i}`, 1)) ?? size);
      if (pattern) pattern.env.origin = 'the function';
      const traced = trace(variables);
      return { ...traced, outputTypes: traced.graph.outputs.map(({ dims, dtype }) => ({ dims, dtype })) };
    },
  };
}

/**
 * A function with a few sizes that its code never sees, such as the length of a KV cache. It is traced once with
 * variables for them, so a run at other sizes records nothing.
 */
export class OpenFunction {
  constructor(
    private readonly linkage: Linkage,
    private readonly programs: GraphPrograms<OpenGraph>,
  ) {}

  /** As `CompiledFunction.run`. `trace` is called only if no program serves these sizes, and is not kept. */
  run(sizes: readonly number[], trace: OpenTrace, inputs: readonly Value[]): Value[] {
    const { linkage, programs } = this;
    const call = callOf(sizes, trace);
    const storages = linkage.resolve(inputs);
    return programs.withProgram(call, (served: Served<OpenGraph>) => {
      const { binding, traced } = served;
      const results =
        traced.updates.length > 0
          ? withDonations(inputs, storages, (isDonated) => programs.run(call, served, storages, { isDonated }))
          : programs.run(call, served, storages);
      return traced.outputTypes.map(({ dims, dtype }, i) =>
        linkage.wrap({ shape: binding ? binding.shapeOf(dims) : (dims as number[]), dtype }, results[i]),
      );
    });
  }

  /** Does all compiling and tuning now. */
  warmup(sizes: readonly number[], trace: OpenTrace): void {
    complete(this.programs.obtain(callOf(sizes, trace)).plan.optimise());
  }

  explain(sizes: readonly number[], trace: OpenTrace): StepReport[] {
    return this.programs.obtain(callOf(sizes, trace)).plan.describe();
  }

  dispose(): void {
    this.programs.dispose();
  }
}
