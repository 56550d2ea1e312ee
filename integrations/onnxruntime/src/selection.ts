// Compiles a partition for just what a run wants of its outputs.

import type { Shape, Value } from '@sinter/core';
import type { OrtNode } from '@sinter/native';
import type { Runtime } from '@sinter/runtime';
import type { Partition } from './programs/partition.js';
import type { Route } from './routes.js';

/** What a run wants of an output: nothing, its shape, the last position along its second axis, or all of it. */
export type Want = 'none' | 'shape' | 'last' | 'all';

/** A `Want` for each of a model's outputs. */
export class Wants {
  readonly key: string;

  constructor(readonly each: readonly Want[]) {
    this.key = each.join();
  }
}

/** An output that was not computed. */
export interface ShapeOnly {
  readonly uncomputed: Shape;
}

const nodeOf = (op: string, input: string, output: string, attributes: OrtNode['attributes'] = []): OrtNode => ({
  name: output,
  op,
  domain: '',
  since: 1,
  provider: '',
  inputs: [input],
  outputs: [output],
  implicitInputs: [],
  attributes,
});

const LAST_POSITION: OrtNode['attributes'] = [
  ['starts', [-1]],
  ['ends', [2 ** 31 - 1]],
  ['axes', [1]],
];

/** A route, for one set of wants. */
export class Selection {
  /** It is absent if nothing has to be computed. */
  readonly partition: Partition | undefined;
  /** The positions of the model's inputs that are needed. */
  readonly reads: readonly number[];
  /** For each of the model's outputs, its place among the partition's. */
  readonly places: readonly (number | undefined)[];
  /** Whether the wanted outputs are the partition's results, each once. */
  readonly isPlain: boolean;

  constructor(
    readonly route: Route,
    readonly wants: Wants,
  ) {
    const { compiled, origins, sources } = route;
    const added = new Map<string, OrtNode>();
    const names = origins.map((origin, i) => {
      const want = wants.each[i];
      if (want === 'none' || typeof origin !== 'string') return undefined;
      if (want === 'all') return origin;
      const name = `${compiled?.freePrefix}${want} of ${origin}`;
      added.set(name, want === 'shape' ? nodeOf('Shape', origin, name) : nodeOf('Slice', origin, name, LAST_POSITION));
      return name;
    });
    const outputs = [...new Set(names.filter((name) => name !== undefined))];
    const whole = outputs.length > 0 ? compiled?.partition : undefined;
    const isWhole = added.size === 0 && outputs.length === whole?.outputs.length;
    this.partition = isWhole ? whole : whole?.variant([...added.values()], outputs);
    const places = new Map(this.partition?.outputs.map((name, i) => [name, i]));
    this.places = names.map((name) => (name === undefined ? undefined : places.get(name)));
    const wanted = wants.each.filter((want) => want !== 'none');
    this.isPlain = wanted.length === outputs.length && !wanted.includes('shape');
    const passed = origins.filter((origin, i) => typeof origin === 'number' && wants.each[i] !== 'none') as number[];
    this.reads = [...new Set([...(whole ? sources : []), ...passed])];
  }

  /** The partition's inputs, from the model's. */
  operandsOf(inputs: readonly Value[]): Value[] {
    return this.route.sources.map((i) => inputs[i]);
  }

  /** The model's outputs, held, from its inputs and from the partition's results, which it takes over. */
  outputsOf(runtime: Runtime, inputs: readonly Value[], results: readonly Value[]): (Value | ShapeOnly | undefined)[] {
    const { places, wants } = this;
    if (this.isPlain) return places.map((place) => (place === undefined ? undefined : results[place]));
    const outputs = this.route.origins.map((origin, i) => {
      if (wants.each[i] === 'none') return undefined;
      if (typeof origin === 'number') return runtime.hold(inputs[origin]);
      if (typeof origin === 'object') return runtime.fromHost(origin.data, origin.shape, origin.dtype);
      const result = results[places[i] as number];
      if (wants.each[i] !== 'shape') return runtime.hold(result);
      return { uncomputed: Array.from(runtime.read(result) as BigInt64Array, Number) };
    });
    for (const result of results) runtime.release(result);
    return outputs;
  }

  dispose(): void {
    if (this.partition !== this.route.compiled?.partition) this.partition?.dispose();
  }
}
