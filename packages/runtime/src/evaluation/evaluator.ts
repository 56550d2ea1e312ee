import { behindReshapes, byteLengthOf, invalid, SinterError, traverse, type Value } from '@sinter/core';
import { GraphCache } from '../programs/graph-cache.js';
import type { PlanContext } from '../programs/plan.js';
import { Storage } from '../storage/storage.js';
import { type Admission, checkUsable } from './admission.js';
import { cellOf, type Ledger } from './ledger.js';

const storageOf = (value: Value): Storage => cellOf(value).storage as Storage;
const isPending = (value: Value): boolean => cellOf(value).storage === undefined;

/** Sends pending work to the device. */
export class Evaluator {
  private readonly graphs: GraphCache;

  constructor(
    private readonly context: PlanContext,
    private readonly ledger: Ledger,
    private readonly admission: Admission,
  ) {
    this.graphs = new GraphCache(context);
  }

  /** Computes every held value. If that fails they are poisoned, and nothing is thrown. */
  sendAll(): void {
    const targets = [...this.ledger.pending];
    try {
      this.send(targets);
    } catch (error) {
      for (const value of targets.filter(isPending)) this.poison(value, error);
    }
  }

  /** Computes live values if need be, and gives their storage. It throws if one is poisoned by a failed program. */
  resolve(values: readonly Value[]): Storage[] {
    for (const value of values) {
      const { trace, alive } = checkUsable(value, this.ledger);
      if (trace) invalid('compile', 'a tensor cannot be read while the function is traced: it has no elements yet');
      if (!alive) throw new SinterError('DISPOSED', 'a tensor was used after it was disposed');
    }
    if (values.some(isPending)) this.sendFor(values);
    return values.map((value) => {
      const storage = storageOf(value);
      if (storage.error !== undefined) throw storage.error;
      return storage;
    });
  }

  /**
   * Computes `values` for a read, and leaves other held values lazy. What an earlier read has already computed once is
   * kept this time, so that a loop of reads does not repeat its whole past. A failure is thrown and changes nothing.
   */
  private sendFor(values: readonly Value[]): void {
    const targets = new Set(values.filter(isPending));
    const needed = traverse([...targets]).filter(isPending);
    for (const value of needed) {
      if (cellOf(value).covered) continue;
      for (const input of value.inputs) {
        // A call has no elements of its own, so the result that is picked from it is kept instead.
        if (isPending(input) && cellOf(input).covered) targets.add(input.op.kind === 'call' ? value : input);
      }
    }
    this.send([...targets]);
    for (const value of needed) cellOf(value).covered = value.inputs.length > 0;
  }

  private send(targets: readonly Value[]): void {
    // Values that were recorded from these count on the host having their elements.
    for (const value of targets) if (cellOf(value).site !== 'device') this.admission.settleOnHost(value);
    const sources = targets.map(behindReshapes);
    const outputs = [...new Set(sources)].filter(isPending);
    const results = outputs.length > 0 ? this.run(outputs) : [];
    for (const [i, value] of outputs.entries()) this.ledger.settle(value, results[i].retain());
    const shared = sources.map((source) => storageOf(source).retain());
    for (const [i, value] of targets.entries()) if (isPending(value)) this.ledger.settle(value, shared[i]);
    for (const storage of [...results, ...shared]) storage.release();
  }

  private run(outputs: readonly Value[]): Storage[] {
    const order = traverse(outputs);
    const leaves = order.filter(({ op }) => op.kind === 'parameter');
    const inputs = leaves.map(storageOf);
    if (inputs.some(({ error }) => error !== undefined)) return this.runAroundErrors(order, outputs);
    const roles = inputs.map(({ role }) => role);
    return this.graphs.run({ order, leaves, roles, outputs }, inputs);
  }

  /** Poisons the outputs that depend on a poisoned value, and runs the rest. */
  private runAroundErrors(order: readonly Value[], outputs: readonly Value[]): Storage[] {
    const errors: unknown[] = [];
    for (const value of order) {
      const inherited = value.inputs.map(({ position }) => errors[position]).find((error) => error !== undefined);
      errors.push(cellOf(value).storage?.error ?? inherited);
    }
    const failures = outputs.map(({ position }) => errors[position]);
    const sound = outputs.filter((_, i) => failures[i] === undefined);
    const results = sound.length > 0 ? this.run(sound).reverse() : [];
    return outputs.map((value, i) =>
      failures[i] === undefined ? (results.pop() as Storage) : this.failed(value, failures[i]),
    );
  }

  private failed(value: Value, error: unknown): Storage {
    const storage = new Storage(this.context.device, byteLengthOf(value));
    storage.error = error;
    return storage;
  }

  private poison(value: Value, error: unknown): void {
    this.ledger.settle(value, this.failed(value, error));
  }
}
