// The ways through a model that needs nothing of ONNX Runtime: one partition, or an If on one of the model's inputs
// whose branches are such ways themselves, as in a merged decoder.

import { type DType, type HostArray, type Shape, sizeOf } from '@sinter/core';
import type { OrtGraph, OrtModel, OrtNode } from '@sinter/native';
import { dtypeOf, elementsOf } from './element-types.js';
import type { Partition } from './programs/partition.js';

/** A partition, and what its graph said that is not kept there. */
export interface Compiled {
  readonly partition: Partition;
  readonly fusedAs: string | undefined;
  /** The outputs that are only other names for inputs. */
  readonly aliases: ReadonlyMap<string, string>;
  /** Begins no name in the graph. */
  readonly freePrefix: string;
}

export function compiledOf(partition: Partition, { nodes, inputs, values, fusedAs }: OrtGraph): Compiled {
  const aliases = new Map(inputs.map((name) => [name, name]));
  for (const { op, domain, inputs, outputs } of nodes) {
    const source = op === 'Identity' && domain === '' ? aliases.get(inputs[0]) : undefined;
    if (source !== undefined) aliases.set(outputs[0], source);
  }
  const longest = values.reduce((most, { name }) => Math.max(most, name.search(/[^#]|$/)), 0);
  return { partition, fusedAs, aliases, freePrefix: '#'.repeat(longest + 1) };
}

interface HostConstant {
  readonly data: HostArray;
  readonly shape: Shape;
  readonly dtype: DType;
}

/** A graph of at most one node. Unlike an `OrtGraph`, it may be kept. */
export interface Sketch {
  readonly node?: Pick<OrtNode, 'name' | 'inputs' | 'outputs'>;
  /** If the node is an If: where it goes when its condition is false, and when it is true. */
  readonly branches?: readonly [Sketch, Sketch];
  readonly outputs: readonly string[];
  readonly constants: ReadonlyMap<string, HostConstant | undefined>;
}

/** A constant output is copied at each run. Those of a merged decoder are empty. */
const MAX_CONSTANT = 1024;

export function sketchOf({ nodes, outputs, values }: OrtGraph): Sketch | undefined {
  if (nodes.length > 1) return undefined;
  const constants = new Map<string, HostConstant | undefined>();
  for (const { name, constant, external } of values) {
    const dtype = dtypeOf(constant?.type);
    const isSmall = constant?.data && dtype && sizeOf(constant.shape) <= MAX_CONSTANT;
    if (isSmall) constants.set(name, { data: elementsOf(constant.data.slice(0), dtype), shape: constant.shape, dtype });
    else if (constant || external) constants.set(name, undefined);
  }
  const [found] = nodes as readonly (OrtNode | undefined)[];
  const node = found && { name: found.name, inputs: found.inputs, outputs: found.outputs };
  if (!found?.branches) return { node, outputs, constants };
  const graphs = new Map(found.branches);
  const [no, yes] = ['else_branch', 'then_branch'].map((name) => graphs.get(name)).map((of) => of && sketchOf(of));
  return no && yes && { node, branches: [no, yes], outputs, constants };
}

/** Where one of the model's outputs comes from: the partition's output of a name, the model's input, or a constant. */
export type Origin = string | number | HostConstant;

export interface Route {
  readonly compiled: Compiled | undefined;
  /** Where each of the partition's inputs is among the model's. */
  readonly sources: readonly number[];
  /** One for each of the model's outputs. */
  readonly origins: readonly Origin[];
}

export interface Fork {
  /** The position of the model's input that chooses. */
  readonly condition: number;
  readonly ways: readonly [Route | Fork, Route | Fork];
}

/** The ways through a model, if all of it is such. `main` is its graph, where that is a single If. */
export function waysThrough(
  model: OrtModel,
  main: Sketch | undefined,
  partitions: readonly Compiled[],
): Route | Fork | undefined {
  const positions = new Map(model.inputs.map(({ name }, i) => [name, i]));

  function routeOf(compiled: Compiled | undefined, wanted: readonly (Origin | undefined)[]): Route | undefined {
    const made = new Set(compiled?.partition.outputs);
    const sources = (compiled?.partition.inputs ?? []).map((name) => positions.get(name));
    const origins = wanted.map((origin) => {
      if (typeof origin !== 'string') return origin;
      const input = compiled?.aliases.get(origin);
      return input === undefined && made.has(origin) ? origin : positions.get(input ?? origin);
    });
    if (sources.includes(undefined) || origins.includes(undefined)) return undefined;
    return { compiled, sources: sources as number[], origins: origins as Origin[] };
  }

  /** Each name in `given` is one of the sketch's own. */
  function follow(sketch: Sketch, given: readonly (Origin | undefined)[]): Route | Fork | undefined {
    const { node, branches, constants } = sketch;
    const wanted = given.map((name) => (typeof name === 'string' && constants.has(name) ? constants.get(name) : name));
    if (!node) return routeOf(undefined, wanted);
    if (!branches) {
      const [compiled, another] = partitions.filter(({ fusedAs }) => fusedAs === node.name);
      return compiled && !another ? routeOf(compiled, wanted) : undefined;
    }
    const condition = constants.has(node.inputs[0]) ? undefined : positions.get(node.inputs[0]);
    const [no, yes] = branches.map((branch) => {
      const inner = new Map(node.outputs.map((name, i) => [name, branch.outputs[i]]));
      const inBranch = wanted.map((name) =>
        typeof name === 'string' ? (inner.get(name) ?? positions.get(name)) : name,
      );
      return follow(branch, inBranch);
    });
    return condition !== undefined && no && yes ? { condition, ways: [no, yes] } : undefined;
  }

  const outputs = model.outputs.map(({ name }) => name);
  if (model.placements.some(({ op }) => op === 'If')) return main?.branches && follow(main, outputs);
  return partitions.length === 1 ? routeOf(partitions[0], outputs) : undefined;
}
