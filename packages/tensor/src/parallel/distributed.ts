import { invalid, kindOf, type Value } from '@sinter/core';
import { type GroupOptions, Ranks, type Reduction } from '@sinter/distributed';
import { configure, type Nest, unnest } from '@sinter/runtime';
import { compile } from '../compile.js';
import { dispose, innerScope } from '../scope.js';
import { isTaping } from '../tapes.js';
import { handleOf, Tensor } from '../tensor.js';
import type { Plain } from '../tree.js';
import type { Variable } from '../variable.js';
import { FRONTEND } from './frontend.js';

/** A module, an optimiser, or anything else that keeps its state in variables. */
export interface Stateful {
  /** Every variable, by name. */
  state(): Record<string, Variable>;
}

/** A step from `Group.compile`. It borrows its arguments, and the caller owns its results. */
export interface GroupStep<Args extends unknown[], Result> extends Disposable {
  (...args: Args): Result;
  /** Frees the programs. */
  dispose(): void;
}

/** How one kind of result of a step's first half reaches its second. */
interface Passage {
  readonly reduction: Reduction;
  readonly rebuild: Nest<Tensor>['rebuild'];
}

/**
 * The processes of one job, each with its own device. Make one with `init`. Every rank must call the same collectives in
 * the same order, on tensors that are nested alike and have the same shapes. They are queued like other work.
 *
 * Once a rank is lost, is late or disagrees, collectives and reads of their results throw with the code `GROUP_FAILED`.
 */
export class Group implements Disposable {
  /** This process's number, from 0. */
  readonly rank: number;
  /** The number of processes. */
  readonly size: number;
  /** The name of this process's device. */
  readonly device: string;
  readonly #ranks: Ranks;

  /** @internal */
  constructor(ranks: Ranks) {
    if (!(ranks instanceof Ranks)) invalid('Group', 'it has no public constructor: call distributed.init()');
    this.#ranks = ranks;
    this.rank = ranks.rank;
    this.size = ranks.size;
    this.device = ranks.runtime.name;
  }

  /** The mean over the ranks of each tensor. Many tensors travel as a few flat ones, so pass all gradients at once. */
  average<Tree>(tensors: Tree): Plain<Tree> {
    return this.#collect('average', tensors, (values, outline) => this.#ranks.reduce('average', values, outline));
  }

  /** The sum over the ranks of each tensor. */
  sum<Tree>(tensors: Tree): Plain<Tree> {
    return this.#collect('sum', tensors, (values, outline) => this.#ranks.reduce('sum', values, outline));
  }

  /** Each tensor of every rank, stacked along a new first axis. */
  gather<Tree>(tensors: Tree): Plain<Tree> {
    return this.#collect('gather', tensors, (values, outline) => this.#ranks.gather(values, outline));
  }

  /** The tensors of the rank `root`. The others pass any of the same shapes. */
  broadcast<Tree>(tensors: Tree, root = 0): Plain<Tree> {
    return this.#collect('broadcast', tensors, (values, outline) => this.#ranks.broadcast(values, outline, root));
  }

  /** Assigns to each variable of a module or an optimiser what it holds on the rank `root`. */
  broadcastState(owner: Stateful, root = 0): void {
    if (typeof owner?.state !== 'function') {
      invalid('broadcastState', `it takes a module or an optimiser, not ${kindOf(owner)}`);
    }
    innerScope(() => {
      const variables = owner.state();
      for (const [name, tensor] of Object.entries(this.broadcast(variables, root))) variables[name].assign(tensor);
    });
  }

  /**
   * A data-parallel training step. The state of `model` is broadcast from rank 0 now. Each call runs `compute` on this
   * rank's data, averages every tensor of its result over the ranks, and passes that to `update`. Both are compiled.
   *
   * @example
   * const step = group.compile(
   *   model,
   *   (x: sn.Tensor, y: sn.Tensor) => sn.valueAndGrad(lossOf)(model, x, y),
   *   ([loss, gradients]) => {
   *     optimizer.step(gradients);
   *     return loss;
   *   },
   * );
   */
  compile<Args extends unknown[], Averaged, Result>(
    model: Stateful,
    compute: (...args: Args) => Averaged,
    update: (averaged: Plain<Averaged>) => Result,
  ): GroupStep<Args, Result> {
    if (typeof compute !== 'function' || typeof update !== 'function') {
      invalid('compile', 'it takes a model, a function that gives gradients, and one that applies them');
    }
    this.broadcastState(model);
    const passages: Passage[] = [];
    const known = new Map<string, number>();
    const first = compile((...args: Args) => {
      const { leaves, outline, rebuild } = unnest('compile', 'tensors', compute(...args), FRONTEND.isTensor);
      const values = this.#valuesOf('compile', leaves);
      const key = `${outline} ${values.map(({ dtype, shape }) => `${dtype} ${shape};`)}`;
      if (!known.has(key)) {
        const reduction = this.#ranks.reduction('average', values, outline);
        known.set(key, passages.push({ reduction, rebuild }) - 1);
      }
      const kind = known.get(key) as number;
      return { kind, buckets: this.#holding(passages[kind].reduction.pack(values)) };
    });
    const second = compile((kind: number, buckets: Tensor[]) => {
      const { reduction, rebuild } = passages[kind];
      return update(rebuild(this.#holding(reduction.unpack(this.#valuesOf('compile', buckets)))) as Plain<Averaged>);
    });
    const step = (...args: Args): Result =>
      innerScope(() => {
        const { kind, buckets } = first(...args);
        const sums = this.#owning(passages[kind].reduction.exchange(this.#valuesOf('compile', buckets)));
        dispose(buckets);
        return second(kind, sums);
      });
    const free = (): void => {
      first.dispose();
      second.dispose();
    };
    return Object.assign(step, { dispose: free, [Symbol.dispose]: free });
  }

  /** Blocks until every rank has called it, and has finished its earlier work. */
  barrier(): void {
    this.#ranks.barrier();
  }

  /** Blocks until every rank has called it, and frees the group's resources. A process that ends well does it itself. */
  close(): void {
    this.#ranks.close();
  }

  /** As `close`, for `using` declarations. */
  [Symbol.dispose](): void {
    this.close();
  }

  #valuesOf(op: string, tensors: readonly Tensor[]): Value[] {
    if (isTaping()) invalid(op, 'a collective has no gradient: call it outside grad');
    return tensors.map((tensor) => {
      const { runtime, value } = handleOf(op, tensor);
      if (runtime === this.#ranks.runtime) return value;
      return invalid(op, `the group is on ${this.device}, but a tensor is on ${runtime.name}: make tensors after init`);
    });
  }

  #owning(held: readonly Value[]): Tensor[] {
    return held.map((value) => new Tensor(this.#ranks.runtime, value));
  }

  #holding(values: readonly Value[]): Tensor[] {
    return this.#owning(values.map((value) => this.#ranks.runtime.hold(value)));
  }

  #collect<Tree>(op: string, tensors: Tree, run: (values: Value[], outline: string) => Value[]): Plain<Tree> {
    const { leaves, outline, rebuild } = unnest(op, 'tensors', tensors, FRONTEND.isTensor);
    if (leaves.length === 0) invalid(op, `it takes tensors, but there is none in ${kindOf(tensors)}`);
    return rebuild(this.#owning(run(this.#valuesOf(op, leaves), outline))) as Plain<Tree>;
  }
}

/**
 * Joins the other processes of a job that `sinter launch` or torchrun has started, and makes this rank's GPU the current
 * device. So call it before making tensors. Without a launcher, the process is a group of one.
 *
 * @example
 * const group = await sn.distributed.init();
 */
export const init = async (options?: GroupOptions): Promise<Group> => new Group(await Ranks.join(options, configure));

export type { GroupOptions };
