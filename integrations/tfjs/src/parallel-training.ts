import { invalid, type Value } from '@sinter/core';
import { type GroupOptions, Ranks } from '@sinter/distributed';
import { runtimeOf, unnest } from '@sinter/runtime';
import { engine, type NamedTensorMap, Optimizer, type Tensor, tidy, type Variable } from '@tensorflow/tfjs-core';
import { configure } from './controls.js';
import { asOneStep } from './optimizers/steps.js';
import { adopt, FRONTEND, heldBy } from './sharing.js';

export type { GroupOptions };

/** Variables, or a layers model. */
export type Weights = readonly Variable[] | { readonly weights: readonly { read(): Tensor }[] };

type Gradients = Parameters<Optimizer['applyGradients']>[0];

const wrapped = new WeakSet<Optimizer>();

function variablesOf(op: string, given: Weights): readonly Variable[] {
  const listed = (given as { weights?: readonly { read(): Tensor }[] })?.weights;
  const variables: unknown = Array.isArray(listed) ? listed.map((weight) => weight.read()) : given;
  if (Array.isArray(variables) && variables.length > 0 && variables.every((item) => item?.assign)) return variables;
  return invalid(op, 'it takes a layers model that has been built, or an array of variables');
}

/**
 * The processes of one job, each with its own device. Make one with `init`. Every rank must call the same collectives in
 * the same order, on tensors that are nested alike and have the same shapes. They are queued like other work.
 *
 * Once a rank is lost, is late or disagrees, collectives and reads of their results throw with the code `GROUP_FAILED`.
 */
export class Group {
  /** This process's number, from 0. */
  readonly rank: number;
  /** The number of processes. */
  readonly size: number;
  readonly #ranks: Ranks;

  /** Call `init` instead. */
  constructor(ranks: Ranks) {
    if (!(ranks instanceof Ranks)) invalid('Group', 'it has no public constructor: call distributed.init()');
    this.#ranks = ranks;
    this.rank = ranks.rank;
    this.size = ranks.size;
  }

  /**
   * Makes `optimizer` average gradients over the ranks before it applies them, and returns it. The weights are broadcast
   * from rank 0 now.
   *
   * @example
   * model.compile({ optimizer: group.wrap(tf.train.adam(), model), loss: 'meanSquaredError' });
   */
  wrap<Wrapped extends Optimizer>(optimizer: Wrapped, weights: Weights): Wrapped {
    if (!(optimizer instanceof Optimizer)) invalid('wrap', 'it takes an optimiser, such as tf.train.adam()');
    if (wrapped.has(optimizer)) invalid('wrap', 'the optimiser is wrapped already');
    this.broadcastWeights(weights);
    wrapped.add(optimizer);
    const apply = optimizer.applyGradients;
    optimizer.applyGradients = (gradients: Gradients) =>
      asOneStep(() => {
        const isList = Array.isArray(gradients);
        // By position, because tfjs numbers the names by how many layers a process has made.
        const own = isList ? gradients.map(({ tensor }) => tensor) : Object.values(gradients);
        const means = this.average(own);
        try {
          const named = isList
            ? gradients.map(({ name }, i) => ({ name, tensor: means[i] }))
            : (Object.fromEntries(Object.keys(gradients).map((name, i) => [name, means[i]])) as NamedTensorMap);
          apply.call(optimizer, named);
        } finally {
          for (const mean of means) mean?.dispose();
        }
      });
    return optimizer;
  }

  /** Assigns to each weight what it holds on the rank `root`. */
  broadcastWeights(weights: Weights, root = 0): void {
    const variables = variablesOf('broadcastWeights', weights);
    tidy(() => {
      for (const [i, tensor] of this.broadcast<readonly Tensor[]>(variables, root).entries())
        variables[i].assign(tensor);
    });
  }

  /** The mean over the ranks of each tensor, in arrays and plain objects. */
  average<Tree>(tensors: Tree): Tree {
    return this.#collect('average', tensors, (values, outline) => this.#ranks.reduce('average', values, outline));
  }

  /** The sum over the ranks of each tensor. */
  sum<Tree>(tensors: Tree): Tree {
    return this.#collect('sum', tensors, (values, outline) => this.#ranks.reduce('sum', values, outline));
  }

  /** Each tensor of every rank, stacked along a new first axis. */
  gather<Tree>(tensors: Tree): Tree {
    return this.#collect('gather', tensors, (values, outline) => this.#ranks.gather(values, outline));
  }

  /** The tensors of the rank `root`. The others pass any of the same shapes. */
  broadcast<Tree>(tensors: Tree, root = 0): Tree {
    return this.#collect('broadcast', tensors, (values, outline) => this.#ranks.broadcast(values, outline, root));
  }

  /** Blocks until every rank has called it, and has finished its earlier work. */
  barrier(): void {
    this.#ranks.barrier();
  }

  /** Blocks until every rank has called it, and frees the group's resources. A process that ends well does it itself. */
  close(): void {
    this.#ranks.close();
  }

  #collect<Tree>(op: string, tensors: Tree, run: (values: Value[], outline: string) => Value[]): Tree {
    const { runtime } = this.#ranks;
    const { leaves, outline, rebuild } = unnest(op, 'tensors', tensors, FRONTEND.isTensor);
    if (leaves.length === 0) invalid(op, 'it takes tensors, and was given none');
    if (engine().isTapeOn()) invalid(op, 'a collective has no gradient: call it outside the function of the loss');
    const values: Value[] = [];
    try {
      for (const tensor of leaves) values.push(heldBy(op, tensor, () => runtime).value);
      return rebuild(run(values, outline).map((value) => adopt(op, { runtime, value }))) as Tree;
    } finally {
      for (const value of values) runtimeOf(value).release(value);
    }
  }
}

/**
 * Joins the other processes of a job that `sinter launch` or torchrun has started, and puts the backend on this rank's
 * GPU. So call it before making tensors. Without a launcher, the process is a group of one.
 *
 * @example
 * const group = await distributed.init();
 */
export const init = async (options?: GroupOptions): Promise<Group> => new Group(await Ranks.join(options, configure));
