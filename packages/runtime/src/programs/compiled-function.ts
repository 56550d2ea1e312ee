import {
  complete,
  invalid,
  SinterError,
  type StepReport,
  sameShape,
  show,
  type TensorType,
  type Value,
} from '@sinter/core';
import { cellOf } from '../evaluation/ledger.js';
import type { Storage } from '../storage/storage.js';
import type { GraphFamily, RecordedGraph } from './recorded-graphs.js';

/** What a compiled function needs of its runtime. */
export interface Linkage {
  /** Computes values if need be, and gives their storage. */
  resolve(values: readonly Value[]): Storage[];
  /** A new held value. */
  wrap(type: TensorType, storage: Storage): Value;
}

/** Tells `run` which of its inputs nothing else can reach, so that it may overwrite them. */
export function withDonations(
  inputs: readonly Value[],
  storages: readonly Storage[],
  run: (isDonated: (index: number) => boolean) => Storage[],
): Storage[] {
  // This counts a storage that is passed twice as shared.
  for (const storage of storages) storage.retain();
  try {
    return run((index) => {
      const { handles, users } = cellOf(inputs[index]);
      return handles === 1 && users === 0 && storages[index].isSolelyLent;
    });
  } finally {
    for (const storage of storages) storage.release();
  }
}

/** A function that was traced once, for fixed shapes. Running it records nothing, and compiles it if need be. */
export class CompiledFunction {
  private disposed = false;
  /** For each input, the serial of the value that last passed its checks. */
  private readonly checked: Float64Array;

  constructor(
    private readonly linkage: Linkage,
    private readonly recorded: RecordedGraph,
    readonly inputTypes: readonly TensorType[],
    readonly outputTypes: readonly TensorType[],
    private readonly captured: readonly Storage[],
    /** Its family, unless it shares that with other functions. */
    private readonly own: GraphFamily | undefined,
  ) {
    this.checked = new Float64Array(inputTypes.length).fill(-1);
    for (const storage of captured) storage.retain();
  }

  /**
   * Queues a run at once. The results are held, and the caller releases them. The caller also releases each input that a
   * result replaces, straight away; one that nothing else can reach is then overwritten.
   */
  run(inputs: readonly Value[]): Value[] {
    this.checkAlive();
    const { outputTypes } = this;
    const storages = this.storagesOf(inputs);
    const results =
      this.recorded.updates.length > 0
        ? withDonations(inputs, storages, (isDonated) => this.recorded.run(storages, isDonated))
        : this.recorded.run(storages);
    return results.map((storage, i) => this.linkage.wrap(outputTypes[i], storage));
  }

  /** Does all compiling and tuning now. */
  warmup(): void {
    this.checkAlive();
    complete(this.recorded.plan(true).optimise());
  }

  explain(): StepReport[] {
    this.checkAlive();
    return this.recorded.plan().describe();
  }

  dispose(): void {
    if (this.disposed) return;
    this.disposed = true;
    this.own?.dispose();
    for (const storage of this.captured) storage.release();
  }

  /** The plan's inputs. Most are weights, which are the same values at each run and need checking only once. */
  private storagesOf(inputs: readonly Value[]): Storage[] {
    const { inputTypes, checked, captured } = this;
    const storages = new Array<Storage>(inputs.length + captured.length);
    const fresh: number[] = [];
    for (let i = 0; i < inputs.length; i++) {
      const cell = inputs[i].serial === checked[i] ? cellOf(inputs[i]) : undefined;
      if (cell?.storage && cell.handles > 0 && cell.storage.error === undefined) storages[i] = cell.storage;
      else fresh.push(i);
    }
    const fits = (i: number): boolean =>
      inputs[i].dtype === inputTypes[i].dtype && sameShape(inputs[i].shape, inputTypes[i].shape);
    if (inputs.length !== inputTypes.length || !fresh.every(fits)) {
      const list = (types: readonly TensorType[]): string =>
        types.map(({ dtype, shape }) => dtype + show(shape)).join(', ');
      invalid('compile', `the function was traced for (${list(inputTypes)}), not (${list(inputs)})`);
    }
    this.linkage.resolve(fresh.map((i) => inputs[i])).forEach((storage, at) => {
      storages[fresh[at]] = storage;
      checked[fresh[at]] = inputs[fresh[at]].serial;
    });
    for (let i = 0; i < captured.length; i++) storages[inputs.length + i] = captured[i];
    return storages;
  }

  private checkAlive(): void {
    if (this.disposed) throw new SinterError('DISPOSED', 'a compiled function was used after it was disposed');
  }
}
