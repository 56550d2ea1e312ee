import { type DeviceBuffer, type FlatGraph, Lru, messageOf, type SinterError, type Value } from '@sinter/core';
import { Communicator } from '@sinter/cuda';
import type { Runtime, Storage } from '@sinter/runtime';
import { failureOf, filled, RunStatus, type StatusLink } from '@sinter/runtime';
import type { Link } from './link.js';
import type { Rendezvous } from './rendezvous.js';
import { allOrNone, type Collective, groupFailure, resultTypeOf, type Transport } from './transport.js';

const NO_GRAPH: FlatGraph = { nodes: [], parameters: [], outputs: [] };
const MAX_AGREED = 256;

/**
 * An aborted collective leaves rubbish in its results, and the stream runs on. So they are in doubt as those of a run
 * with checks are, and reading anything that depends on them throws if it was aborted. The flag is only there to be
 * waited for.
 */
class CollectiveStatus extends RunStatus {
  constructor(
    private inputs: readonly (StatusLink | undefined)[],
    flag: DeviceBuffer,
    private readonly verdict: () => SinterError | undefined,
  ) {
    super(NO_GRAPH, [], { buffer: flag, count: 1 });
  }

  override close(): void {
    const failure = this.verdict();
    this.failures = this.inputs.map((input) => failure ?? failureOf(input));
    this.inputs = [];
    this.open = false;
  }
}

/** Collectives through NCCL. They are queued on the device, and the host does not wait for them. */
export class GpuTransport implements Transport {
  private readonly communicator: Communicator;
  /** Collectives on which the ranks have agreed before. */
  private readonly agreed = new Lru<string, true>(MAX_AGREED, () => {});

  /** Blocks until every rank has come. */
  constructor(
    private readonly runtime: Runtime,
    private readonly link: Link,
    private readonly place: Rendezvous,
    id: Uint8Array,
  ) {
    try {
      this.communicator = new Communicator(runtime.device, { ...place, id, alarm: link.alarm });
    } catch (error) {
      throw groupFailure(place, link.reason ?? messageOf(error));
    }
  }

  run(collective: Collective, description: string, values: readonly Value[]): Value[] {
    const { runtime, communicator } = this;
    runtime.statuses.makeRoom();
    // Whatever may fail on this rank alone comes before the other ranks are told.
    const inputs = runtime.resolve(values);
    const sources = inputs.map((input) => (input.bytes > 0 ? input.onDevice() : undefined));
    const results = allOrNone(runtime, values, (value) =>
      filled(runtime, resultTypeOf(collective, value, this.place.size), () => {}),
    );
    const outputs = runtime.resolve(results);
    let flag: DeviceBuffer | undefined;
    try {
      flag = runtime.device.allocate(1);
      this.agreeOn(description);
      for (const [i, from] of sources.entries())
        if (from) this.queue(collective, values[i], from, inputs[i], outputs[i]);
    } catch (error) {
      if (flag) runtime.device.free(flag);
      for (const result of results) runtime.release(result);
      throw this.link.failed ? this.failure() : error;
    }
    const { queued } = communicator;
    const verdict = (): SinterError | undefined =>
      (communicator.failure()?.finished ?? queued) < queued ? this.failure() : undefined;
    const run = new CollectiveStatus(
      inputs.map(({ status }) => status),
      flag,
      verdict,
    );
    runtime.statuses.add(run);
    for (const [output, storage] of outputs.entries()) storage.status = { run, output };
    return results;
  }

  failure(): SinterError {
    return groupFailure(this.place, this.link.reason ?? this.communicator.failure()?.reason ?? 'it was closed');
  }

  close(): void {
    this.communicator.abort();
  }

  /** NCCL hangs or corrupts memory on collectives that differ, so a new one waits until the ranks have compared it. */
  private agreeOn(description: string): void {
    if (this.agreed.get(description)) this.link.announce(description);
    else if (this.link.exchange(description)) this.agreed.set(description, true);
    else throw this.failure();
  }

  private queue(collective: Collective, value: Value, from: DeviceBuffer, { bytes }: Storage, output: Storage): void {
    const to = output.onDevice();
    if (collective.kind === 'broadcast') this.communicator.broadcast(from, to, bytes, collective.root);
    else if (collective.kind === 'gather') this.communicator.gather(from, to, bytes);
    else this.communicator.sum(from, to, value.size, value.dtype);
  }
}
