// Outputs that are computed only when their data is read. Until then a run's inputs are held in their place.

import { type DType, type HostArray, hostArrayOf, type Shape, sizeOf, type Value } from '@sinter/core';
import { collectGarbage, type Runtime } from '@sinter/runtime';
import type { Tensor } from 'onnxruntime-node';
import { type Executor, type Outcome, type Outputs, releaseAll } from './executor.js';
import { type Selection, Wants } from './selection.js';
import type { Shortcut } from './shortcut.js';

/** What one run has left uncomputed. */
class Remainder {
  /** How many of its tensors have been neither read nor disposed of. */
  unread = 0;
  outputs: Outputs | undefined;
  failure: unknown;

  /** It takes over the holds on `inputs`. */
  constructor(
    readonly selection: Selection,
    public inputs: readonly Value[],
  ) {}
}

interface Source {
  read(): HostArray;
  drop(): void;
}

type LazyTensorClass = new (dtype: DType, shape: Shape, source: Source) => Tensor;

const classes = new WeakMap<object, LazyTensorClass>();

/** A tensor on the host, whose elements come from `source` at their first use. */
function lazyClassOf(TensorClass: typeof Tensor): LazyTensorClass {
  const Base = TensorClass as unknown as new (
    ...given: [DType, HostArray, Shape]
  ) => { get data(): unknown; get location(): string; dispose(): void };
  const found =
    classes.get(TensorClass) ??
    (class extends Base {
      #source: Source | undefined;
      #filled: InstanceType<typeof Base> | undefined;
      readonly #dtype: DType;
      readonly #size: number;

      constructor(dtype: DType, shape: Shape, source: Source) {
        super(dtype, hostArrayOf(dtype, 0), [0]);
        [this.#source, this.#dtype, this.#size] = [source, dtype, sizeOf(shape)];
        Object.assign(this, { dims: shape, size: this.#size });
      }

      override get data(): unknown {
        if (this.#source) this.#filled = new Base(this.#dtype, this.#source.read(), [this.#size]);
        this.#source = undefined;
        return this.#filled ? this.#filled.data : super.data;
      }

      override dispose(): void {
        this.#source?.drop();
        [this.#source, this.#filled] = [undefined, undefined];
        super.dispose();
      }
    } as unknown as LazyTensorClass);
  classes.set(TensorClass, found);
  return found;
}

const forgotten = new FinalizationRegistry<() => void>((free) => free());

/** The deferred outputs of one session. */
export class DeferredOutputs {
  private readonly remainders = new Set<Remainder>();

  /** `positions` are among the model's outputs. One that has been read is taken out, and computed with its run from then on. */
  constructor(
    readonly positions: Set<number>,
    private readonly runtime: Runtime,
    private readonly executor: Executor,
    private readonly shortcut: Shortcut | undefined,
  ) {}

  /** Gives the function that makes the tensors of a run's uncomputed outputs. They keep `session` from being collected. */
  tensorsOf(TensorClass: typeof Tensor, session: object, { outputs, direct }: Outcome) {
    const { selection, inputs } = direct as NonNullable<Outcome['direct']>;
    const wants = new Wants(outputs.map((output) => (output && 'uncomputed' in output ? 'all' : 'none')));
    const later = (this.shortcut as Shortcut).selectionOf(selection.route, wants);
    const held: Value[] = [];
    for (const i of later.reads) held[i] = this.runtime.hold(inputs[i]);
    const remainder = new Remainder(later, held);
    const owner = { session, remainder };
    this.remainders.add(remainder);
    forgotten.register(owner, this.freeing(remainder));
    return (position: number, dtype: DType, shape: Shape): Tensor => {
      remainder.unread++;
      const drop = (): void => {
        if (--owner.remainder.unread === 0) this.free(remainder);
      };
      const read = (): HostArray => {
        const data = this.read(remainder, position);
        drop();
        return data;
      };
      return new (lazyClassOf(TensorClass))(dtype, shape, { read, drop });
    };
  }

  /** Computes what can still be read, so that the session's weights and programs can go. */
  async settle(): Promise<void> {
    if (this.remainders.size > 0) await collectGarbage(this.runtime);
    for (const remainder of this.remainders) {
      try {
        if (!remainder.outputs) this.compute(remainder);
      } catch (error) {
        this.free(remainder);
        remainder.failure = error;
      }
    }
  }

  private read(remainder: Remainder, position: number): HostArray {
    if (remainder.failure) throw remainder.failure;
    this.positions.delete(position);
    return this.runtime.read((remainder.outputs ?? this.compute(remainder))[position] as Value);
  }

  private compute(remainder: Remainder): Outputs {
    remainder.outputs = this.executor.directNow(remainder.selection, remainder.inputs);
    releaseAll(this.runtime, remainder.inputs);
    remainder.inputs = [];
    return remainder.outputs;
  }

  /** A method of its own, so that the function shares no scope with what it waits to see collected. */
  private freeing(remainder: Remainder): () => void {
    return () => this.free(remainder);
  }

  private free(remainder: Remainder): void {
    if (this.remainders.delete(remainder))
      releaseAll(this.runtime, [...remainder.inputs, ...(remainder.outputs ?? [])]);
  }
}
