// Groups the nodes that work on data, so that what changes with a shape is apart from what does not.

import type { OrtNode } from '@sinter/native';
import type { Source } from './lowering.js';
import { followersOf, type Survey } from './survey.js';

/** Convolutions are not among them: a cut before each would undo the passes that keep a network channels-last. */
const PRODUCTS = /MatMul|Gemm|^Attention$/;

/** A value that this many stages read, such as a mask, is made in a stage of its own, so that they stay alike. */
const LEAST_SHARERS = 3;

export interface Stage {
  readonly nodes: readonly OrtNode[];
  readonly varies: boolean;
  /** Whether it multiplies by weights, which the passes may want in another form. */
  readonly hasProducts: boolean;
}

interface Task {
  readonly node: OrtNode;
  readonly varies: boolean;
  readonly isProduct: boolean;
  readonly needs: readonly Task[];
  readonly users: Task[];
  /** Odd if it varies. */
  level: number;
}

/** For each derived value, the tensors whose shapes it follows from. */
export function measuredBy(nodes: readonly OrtNode[], derived: ReadonlySet<string>): (name: string) => string[] {
  const sources = new Map<string, string[]>();
  const sourcesOf = (name: string): string[] => (!name || derived.has(name) ? (sources.get(name) ?? []) : [name]);
  for (const { inputs, outputs } of nodes) {
    for (const name of outputs)
      if (name && derived.has(name)) sources.set(name, [...new Set(inputs.flatMap(sourcesOf))]);
  }
  return sourcesOf;
}

function tasksOf({ nodes, constants }: Source, { derived, varying }: Survey): Task[] {
  const fixed = followersOf(nodes, constants.keys());
  const sourcesOf = measuredBy(nodes, derived);
  const makers = new Map<string, Task>();
  return nodes.flatMap((node) => {
    const outputs = node.outputs.filter(Boolean);
    if (outputs.every((name) => derived.has(name))) return [];
    const task: Task = {
      node,
      varies: node.inputs.some((name) => varying.has(name)),
      isProduct: PRODUCTS.test(node.op) && node.inputs.some((name) => name && fixed.has(name)),
      needs: node.inputs.flatMap(sourcesOf).flatMap((name) => makers.get(name) ?? []),
      users: [],
      level: 0,
    };
    for (const need of task.needs) need.users.push(task);
    for (const name of outputs) makers.set(name, task);
    return task;
  });
}

/** Among nodes that vary, each product with weights begins a stage, so that a model's layers fall apart alike. */
const gapBetween = (maker: Task, user: Task): number =>
  maker.varies !== user.varies ? 1 : user.varies && user.isProduct ? 2 : 0;

/** Results come as early as they can, and all else as late, which keeps each layer's work on its cache beside it. */
function setLevels(tasks: readonly Task[]): void {
  for (const task of tasks) {
    task.level = task.needs.reduce((most, need) => Math.max(most, need.level + gapBetween(need, task)), +task.varies);
  }
  for (const task of tasks.toReversed()) {
    const levels = new Set(task.users.map((user) => user.level - gapBetween(task, user)));
    if (levels.size > 0) task.level = Math.min(...levels) - (task.varies && levels.size >= LEAST_SHARERS ? 2 : 0);
  }
}

/** Splits the tasks of one level into those that are connected. */
function componentsOf(tasks: readonly Task[]): Task[][] {
  const left = new Set(tasks);
  return tasks.flatMap((first) => {
    if (!left.delete(first)) return [];
    const found = new Set([first]);
    for (const { needs, users } of found)
      for (const next of [...needs, ...users]) if (left.delete(next)) found.add(next);
    return [tasks.filter((task) => found.has(task))];
  });
}

/** In an order in which they can run. The nodes that make derived values are in none. */
export function stagesOf(source: Source, survey: Survey): Stage[] {
  const tasks = tasksOf(source, survey);
  setLevels(tasks);
  const levels = new Map<number, Task[]>();
  for (const task of tasks.toSorted((a, b) => a.level - b.level)) {
    if (!levels.get(task.level)?.push(task)) levels.set(task.level, [task]);
  }
  return [...levels.values()]
    .flatMap((level) => (level[0].varies ? componentsOf(level) : [level]))
    .map((group) => ({
      nodes: group.map(({ node }) => node),
      varies: group[0].varies,
      hasProducts: group.some(({ isProduct }) => isProduct),
    }));
}
