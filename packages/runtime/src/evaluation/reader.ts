import { bytesOf, type HostArray, QUEUED_DOWNLOAD_BYTES, type Riders, type Value } from '@sinter/core';
import type { PlanContext } from '../programs/plan.js';
import type { Storage } from '../storage/storage.js';
import { checkUsable, computeOnHost } from './admission.js';
import type { Evaluator } from './evaluator.js';
import type { Ledger } from './ledger.js';
import { failureOf, type StatusLink } from './status.js';

function throwIfFailed(status: StatusLink | undefined): void {
  const failure = failureOf(status);
  if (failure) throw failure;
}

/** Brings the elements of held values to the host, or throws what has poisoned them. */
export class Reader {
  constructor(
    private readonly context: PlanContext,
    private readonly ledger: Ledger,
    private readonly evaluator: Evaluator,
  ) {}

  peek(value: Value): HostArray | undefined {
    const { storage, site } = checkUsable(value, this.ledger);
    return storage ? storage.host : site === 'device' ? undefined : computeOnHost(value);
  }

  read(value: Value, into: Uint8Array): void {
    const storage = this.copyOrResolve(value, into);
    if (!storage) return;
    if (storage.offloaded) into.set(storage.offloaded);
    else this.context.device.download(storage.borrow(), into);
    if (storage.status?.run.open) this.context.statuses.fetch();
    throwIfFailed(storage.status);
  }

  async readAsync(value: Value, into: Uint8Array): Promise<void> {
    const storage = this.copyOrResolve(value, into);
    if (!storage) return;
    const { status } = storage;
    const { statuses } = this.context;
    if (storage.offloaded) into.set(storage.offloaded);
    const carry = storage.offloaded ? undefined : (riders?: Riders) => this.downloadAsync(storage, into, riders);
    await (status?.run.open ? statuses.fetchAsync(carry) : carry?.());
    throwIfFailed(status);
  }

  /** Throws whatever a read would, without copying the elements. */
  verify(value: Value): void {
    const [storage] = this.evaluator.resolve([value]);
    this.context.device.synchronize();
    this.context.statuses.fetch();
    throwIfFailed(storage.status);
  }

  private downloadAsync(storage: Storage, into: Uint8Array, riders?: Riders): Promise<void> {
    const { device } = this.context;
    if (into.length <= QUEUED_DOWNLOAD_BYTES) return device.downloadAsync(storage.borrow(), into, riders);
    const buffer = storage.onDevice();
    storage.retain();
    return device.downloadAsync(buffer, into, riders).finally(() => storage.release());
  }

  /** Fills `into` if the host has the elements. Otherwise it gives the storage to download. */
  private copyOrResolve(value: Value, into: Uint8Array): Storage | undefined {
    const known = this.peek(value);
    if (known) into.set(bytesOf(known));
    return known ? undefined : this.evaluator.resolve([value])[0];
  }
}
