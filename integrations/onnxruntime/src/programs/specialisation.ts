// Some of a partition's nodes, compiled for one set of input shapes.

import { type HostArray, parameter, type StepReport, type TensorType, type Value } from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import type { CompiledFunction, Series } from '@sinter/runtime';
import { Lowering, type Source } from './lowering.js';
import type { Operands } from './operands.js';

/**
 * What a program takes of one of its inputs. An `input` or a `weight` is an argument, and transforms of a weight are
 * kept. The program is made for the `elements` of a host input, and needs nothing but the `shape` of some tensors.
 */
export type Use = 'input' | 'weight' | 'elements' | 'shape';

/** Nodes in topological order. They read `inputs`, each other, and constants. */
export interface Fragment {
  readonly nodes: readonly OrtNode[];
  readonly inputs: readonly { readonly name: string; readonly use: Use }[];
  readonly outputs: readonly string[];
  /** Values of which others need only the shape. */
  readonly measured: readonly string[];
}

export class Specialisation {
  /** The types of the fragment's `measured`. */
  measures: readonly TensorType[] = [];
  private readonly compiled: CompiledFunction;
  /** For each output, its held value if shapes and constants alone decide it. `compiled` gives the others. */
  private known: readonly (Value | undefined)[] = [];
  /** Which of the inputs are arguments. */
  private readonly passed: number[] = [];
  private disposed = false;

  constructor(
    private readonly source: Source,
    { nodes, inputs, outputs, measured }: Fragment,
    { types, elements }: Operands,
    series?: Series,
  ) {
    const { runtime, settings } = source;
    const lowering = new Lowering(source);
    const valuesOf = (names: readonly string[]): Value[] => names.map((name) => lowering.valueOf(name) as Value);
    const trace: Parameters<typeof runtime.compile>[0] = (_, found) => {
      inputs.forEach(({ name, use }, i) => {
        const { shape, dtype } = types[i];
        if (use === 'shape') lowering.outlines.set(name, parameter(types[i]));
        else if (use === 'elements') lowering.values.set(name, lowering.wrap(elements[i] as HostArray, shape, dtype));
        else lowering.values.set(name, found.add(types[i], use));
        if (use === 'input' || use === 'weight') this.passed.push(i);
      });
      lowering.lower(nodes);
      this.measures = valuesOf(measured).map(({ shape, dtype }) => ({ shape, dtype }));
      const results = valuesOf(outputs);
      this.known = results.map((value) => (lowering.peek(value) ? value : undefined));
      return results.filter((_, i) => !this.known[i]);
    };
    try {
      this.compiled = runtime.compile(trace, [], settings, series);
      for (const value of this.known) if (value) runtime.hold(value);
    } finally {
      lowering.release();
    }
  }

  /** Queues a run, and gives held results. */
  run({ types }: Operands): Value[] {
    const { known, compiled, passed } = this;
    const computed = known.includes(undefined) ? compiled.run(passed.map((i) => types[i] as Value)) : [];
    if (computed.length === known.length) return computed;
    let next = 0;
    return known.map((value) => (value ? this.source.runtime.hold(value) : computed[next++]));
  }

  warmup(): void {
    this.compiled.warmup();
  }

  explain(): StepReport[] {
    return this.disposed ? [] : this.compiled.explain();
  }

  dispose(): void {
    this.disposed = true;
    this.compiled.dispose();
    for (const value of this.known) if (value) this.source.runtime.release(value);
  }
}
