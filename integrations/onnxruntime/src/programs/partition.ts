// One fused group of nodes, and the programs made from it.

import {
  Background,
  type Binding,
  type DType,
  dim,
  encode,
  type HostArray,
  precisionOn,
  type Scalar,
  type Shape,
  type StepReport,
  type TensorType,
  type Value,
} from '@sinter/core';
import type { OrtGraph, OrtNode } from '@sinter/native';
import type { Element, GraphPrograms, Served } from '@sinter/runtime';
import { float8Of, nibblesOf, storedDtypeOf } from '../element-types.js';
import { isRandom, labelOf } from '../lower/rules.js';
import { cachesOf, storedBehind } from './caches.js';
import type { Constants } from './constants.js';
import { Decoder } from './decoding.js';
import { countDraws, DRAWS } from './draws.js';
import { hostValuesOf, type SessionContext, type Source } from './lowering.js';
import { PartitionCall, type TracedPartition } from './partition-call.js';
import { type Caches, StepLoop } from './step-loop.js';
import { transposedNamesIn, transposingBack } from './transposed-constants.js';

/** A likely size for an open axis: a small batch, a sentence, or the side of an image that can be halved often. */
const guessFor = (axis: number, rank: number): number => (axis === 0 && rank > 1 ? 2 : rank === 4 ? 512 : 64);

export class Partition {
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
  /** For each input, whether its elements decide sizes, as those of Reshape's shape do. */
  readonly isHostInput: readonly boolean[];
  private readonly source: Source;
  private readonly programs: GraphPrograms<TracedPartition>;
  private latest: PartitionCall | undefined;

  private constructor(source: Source, readOnHost: ReadonlySet<string>) {
    this.source = source;
    this.inputs = source.inputs;
    this.outputs = source.outputs;
    this.isHostInput = source.inputs.map((name) => readOnHost.has(name));
    const label = `The part of the model that ends in ${labelOf(source.nodes[source.nodes.length - 1])}`;
    this.programs = source.runtime.newPrograms(label, source.settings);
  }

  /** The graph's constants must stay as they are until this settles. */
  static async load(target: SessionContext, graph: OrtGraph, shared: Constants): Promise<Partition> {
    const { inputs, outputs, values } = graph;
    const caches = target.keepsOutputs ? cachesOf(graph) : [];
    const transposed = transposedNamesIn(
      graph,
      precisionOn(target.runtime.device, target.settings.precision),
      caches.length > 0,
    );
    const nodes = [...[...transposed].map(transposingBack), ...graph.nodes];
    const readOnHost = hostValuesOf(nodes);
    const keptAs = (name: string): string => transposed.get(name) ?? name;
    const dtypes = new Map(
      values.flatMap(({ name, type }) => [name, keptAs(name)].map((each) => [each, storedDtypeOf(type)] as const)),
    );
    const constants = await shared.load(
      values.flatMap(({ name, constant }) =>
        constant ? { name: keptAs(name), constant, transposed: transposed.has(name) } : [],
      ),
    );
    const nibbles = new Map(values.map(({ name, constant }) => [name, constant && nibblesOf(constant)]));
    const float8 = new Map(values.map(({ name, type }) => [name, float8Of(type)]));
    const declared = new Map(values.map(({ name, shape }) => [name, shape]));
    const isOpen = inputs.some((name) => declared.get(name)?.some((size) => typeof size !== 'number') ?? true);
    const nextDraws = nodes.some(isRandom) ? countDraws() : undefined;
    const source = {
      ...target,
      nodes,
      inputs,
      outputs,
      dtypes,
      constants,
      nibbles,
      float8,
      declared,
      isOpen,
      nextDraws,
    };
    const decoder = caches.length > 0 ? new Decoder(source, caches, readOnHost) : undefined;
    return new Partition({ ...source, decoder }, readOnHost);
  }

  /** The same inputs and constants, with `added` after its nodes, and other outputs. It has programs of its own. */
  variant(added: readonly OrtNode[], outputs: readonly string[]): Partition {
    const { source, inputs, isHostInput } = this;
    const readOnHost = new Set(inputs.filter((_, i) => isHostInput[i]));
    return new Partition({ ...source, nodes: [...source.nodes, ...added], outputs }, readOnHost);
  }

  /** Starts compiling in the background, if the shapes that the model declares say enough. */
  anticipate(): void {
    const { source } = this;
    const shapes = source.inputs.map((name) => source.declared.get(name));
    if (!shapes.every((shape) => shape !== undefined) || this.isHostInput.includes(true)) return;
    const guesses = source.decoder?.guesses() ?? [
      { traits: undefined, sizeOf: (input: number, axis: number) => guessFor(axis, shapes[input].length) },
    ];
    const calls = guesses.map(({ traits, sizeOf }) => {
      const types = shapes.map((shape, input) => ({
        shape: shape.map((size, axis) => (typeof size === 'number' ? size : sizeOf(input, axis))),
        dtype: source.dtypes.get(source.inputs[input]) as DType,
      }));
      return new PartitionCall(source, types, [], traits);
    });
    this.programs.anticipate(...calls);
  }

  /** `elements` has those of each host input, in its place. */
  callOf(inputs: readonly TensorType[], elements: readonly (HostArray | undefined)[]): PartitionCall {
    const call = new PartitionCall(this.source, inputs, elements);
    return call.key === this.latest?.key ? this.latest : call;
  }

  /** The program for a call, if it has one. */
  find(call: PartitionCall): Served<TracedPartition> | undefined {
    return this.programs.find(call);
  }

  /** Compiles a program for a call, with the event loop free. With `tune` it is exact, and as fast as it can be. */
  async prepare(call: PartitionCall, tune: boolean): Promise<void> {
    await this.programs.prepare(call, tune);
    const served = tune && this.programs.find(call, true);
    if (served) await new Background(served.plan.optimise()).result();
  }

  /** Queues a run, and gives held results. */
  run(call: PartitionCall, inputs: readonly Value[]): Value[] {
    // Reading a cache since the call was made has put it into the model's layout.
    const isOutdated = call.traits?.isLengthMajor && this.asStored(call, inputs).includes(undefined);
    const current = isOutdated ? call.withTraitsOf(inputs) : call;
    this.latest = current;
    const { runtime, nextDraws } = this.source;
    const draws = nextDraws && runtime.fromHost(nextDraws(), DRAWS.shape, DRAWS.dtype);
    try {
      return this.programs.withProgram(current, (served) =>
        this.runOn(served, current, draws ? [...inputs, draws] : inputs),
      );
    } finally {
      if (draws) runtime.release(draws);
    }
  }

  /** The name of a cache's input, if it has any. */
  get cacheName(): string | undefined {
    return this.source.decoder?.firstCache;
  }

  /** Takes the caches among the inputs of a step as a whole, if its program is there and appends to them all in place. */
  openLoop(inputs: readonly Value[]): Caches | undefined {
    const { runtime, decoder, nextDraws } = this.source;
    const traits = decoder?.traitsOf(inputs);
    if (!decoder || nextDraws || !traits?.isStep || !traits.isLengthMajor) return undefined;
    const elements = inputs.map((input, i) => (this.isHostInput[i] ? runtime.peek(input) : undefined));
    if (elements.some((data, i) => !data && this.isHostInput[i])) return undefined;
    const call = this.callOf(inputs, elements);
    const served = this.programs.find(call);
    const outputs = served?.traced.outputs ?? [];
    const appended = outputs.filter(({ order }) => order).length;
    if (!served?.binding || appended + decoder.others.length !== inputs.length || outputs.some((each) => each.elements))
      return undefined;
    const opened = this.programs.openLoop(
      served,
      runtime.resolve(this.asStored(call, inputs) as Value[]),
      decoder.others,
    );
    if (!opened) return undefined;
    this.latest = call;
    return new StepLoop(runtime, decoder, this.isHostInput, call, served, opened.loop, inputs).cachesOf(opened.version);
  }

  /** The inputs as the call's program takes them. */
  private asStored({ traits }: PartitionCall, inputs: readonly Value[]): readonly (Value | undefined)[] {
    const caches = traits?.isLengthMajor ? this.source.decoder?.caches : undefined;
    return caches ? inputs.map((input, i) => (caches[i] ? storedBehind(caches[i], input) : input)) : inputs;
  }

  private runOn(served: Served<TracedPartition>, call: PartitionCall, inputs: readonly Value[]): Value[] {
    const { runtime } = this.source;
    const { traced, binding } = served;
    const numberOf = (element: Element): Scalar =>
      dim.isSymbolic(element) ? (binding as Binding).of(element) : element;
    const needsRun = traced.outputs.some(({ elements }) => !elements);
    const results = needsRun
      ? this.programs.run(call, served, runtime.resolve(this.asStored(call, inputs) as Value[]))
      : [];
    let next = 0;
    return traced.outputs.map(({ dims, dtype, elements, order }) => {
      const shape = binding ? binding.shapeOf(dims) : (dims as Shape);
      if (!elements) return runtime.wrap({ shape, dtype }, results[next++], order);
      return runtime.fromHost(
        ArrayBuffer.isView(elements) ? elements : encode(elements.map(numberOf), dtype),
        shape,
        dtype,
      );
    });
  }

  /** The steps of the program for the latest run's sizes. */
  explain(): StepReport[] {
    return (this.latest && this.programs.find(this.latest)?.plan.describe()) ?? [];
  }

  dispose(): void {
    this.latest = undefined;
    this.programs.dispose();
  }
}
