import { invalid, SinterError, type StepReport, sameShape, show, type TensorType, type Value } from '@sinter/core';
import { cellOf } from './ledger.js';
import type { Plan } from './plan.js';
import type { Storage } from './storage.js';

/** What a compiled function needs of its runtime. */
export interface Linkage {
  /** Computes values if need be, and gives their storage. */
  resolve(values: readonly Value[]): Storage[];
  /** A new held value. */
  wrap(type: TensorType, storage: Storage): Value;
}

/** A function that was traced once, for fixed shapes. Running it records nothing. */
export class CompiledFunction {
  private disposed = false;

  constructor(
    private readonly linkage: Linkage,
    private readonly plan: Plan,
    readonly inputTypes: readonly TensorType[],
    readonly outputTypes: readonly TensorType[],
    private readonly captured: readonly Storage[],
  ) {
    for (const storage of captured) storage.retain();
  }

  /**
   * Queues a run at once. The results are held, and the caller releases them. The caller also releases each input that a
   * result replaces, straight away; one that nothing else can reach is then overwritten.
   */
  run(inputs: readonly Value[]): Value[] {
    this.checkAlive();
    const { inputTypes, outputTypes } = this;
    const fits = (type: TensorType, i: number): boolean =>
      inputs[i].dtype === type.dtype && sameShape(inputs[i].shape, type.shape);
    if (inputs.length !== inputTypes.length || !inputTypes.every(fits)) {
      const list = (types: readonly TensorType[]): string =>
        types.map(({ dtype, shape }) => dtype + show(shape)).join(', ');
      invalid('compile', `the function was traced for (${list(inputTypes)}), not (${list(inputs)})`);
    }
    const storages = [...this.linkage.resolve(inputs), ...this.captured];
    const results = this.plan.program.updates.length > 0 ? this.runInPlace(inputs, storages) : this.plan.run(storages);
    return results.map((storage, i) => this.linkage.wrap(outputTypes[i], storage));
  }

  /** Does all compiling and tuning now. */
  warmup(): void {
    this.checkAlive();
    this.plan.optimise();
  }

  /** Says that it will not be hot for long, so that no time is spent on making it faster. */
  keepPlain(): void {
    this.plan.keepPlain();
  }

  explain(): StepReport[] {
    this.checkAlive();
    return this.plan.describe();
  }

  dispose(): void {
    if (this.disposed) return;
    this.disposed = true;
    this.plan.dispose();
    for (const storage of this.captured) storage.release();
  }

  private runInPlace(inputs: readonly Value[], storages: readonly Storage[]): Storage[] {
    // This counts a storage that is passed twice as shared.
    for (const storage of storages) storage.retain();
    try {
      return this.plan.run(storages, (index) => {
        const { handles, users } = cellOf(inputs[index]);
        return handles === 1 && users === 0 && storages[index].isSolelyLent;
      });
    } finally {
      for (const storage of storages) storage.release();
    }
  }

  private checkAlive(): void {
    if (this.disposed) throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }
}
