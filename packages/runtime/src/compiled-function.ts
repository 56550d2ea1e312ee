import { invalid, SinterError, type StepReport, sameShape, show, type TensorType, type Value } from '@sinter/core';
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

  /** Queues a run at once. The results are held, and the caller releases them. */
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
    const results = this.plan.run([...this.linkage.resolve(inputs), ...this.captured]);
    return results.map((storage, i) => this.linkage.wrap(outputTypes[i], storage));
  }

  /** Does all compiling and tuning now. */
  warmup(): void {
    this.checkAlive();
    this.plan.optimise();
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

  private checkAlive(): void {
    if (this.disposed) throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }
}
