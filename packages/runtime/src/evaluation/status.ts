import { type Device, type DeviceBuffer, type FlatGraph, type Riders, SinterError, type Update } from '@sinter/core';

/** One output of a run whose checks, or whose inputs' checks, may have failed. */
export interface StatusLink {
  readonly run: RunStatus;
  readonly output: number;
}

/**
 * A loop that never reads waits for the GPU once in this many runs with checks, so that the log stays short. Runs that
 * only pass a doubt on have no flags to keep, and may be many more.
 */
const MAX_CHECKED = 32;
const MAX_OPEN = 512;

export const failureOf = (link: StatusLink | undefined): SinterError | undefined => link?.run.failures?.[link.output];

export const isInDoubt = (link: StatusLink | undefined): boolean =>
  link !== undefined && (link.run.open || failureOf(link) !== undefined);

export class RunStatus {
  open = true;
  /** For each output, once closed. It is absent if nothing failed. */
  failures: (SinterError | undefined)[] | undefined;
  /** An earlier run whose outputs are this one's inputs, by pairs, beside those that are `upstream`. */
  carried: { readonly run: RunStatus; readonly pairs: readonly Update[] } | undefined;

  constructor(
    private readonly graph: FlatGraph,
    private upstream: readonly (StatusLink | undefined)[],
    /** One bool for each of the graph's checks. */
    readonly flags: { readonly buffer: DeviceBuffer; readonly count: number } | undefined,
    /** This run's messages, if the graph's checks have their positions among them instead. */
    private readonly messages?: readonly string[],
  ) {}

  /** Follows each failure through the graph, so that only the outputs that depend on it are spoilt. */
  close(passed: Uint8Array): void {
    const { nodes, parameters, outputs } = this.graph;
    if (passed.includes(0) || this.upstream.some(failureOf) || this.carried?.run.failures) {
      const failures: (SinterError | undefined)[] = [];
      for (const [i, position] of parameters.entries()) failures[position] = failureOf(this.upstream[i]);
      for (const { input, output } of this.carried?.pairs ?? [])
        failures[parameters[input]] = this.carried?.run.failures?.[output];
      let check = 0;
      nodes.forEach(({ op, inputs }, position) => {
        for (const input of inputs) failures[position] ??= failures[input];
        if (op.kind === 'check' && !passed[check++]) {
          failures[position] ??= new SinterError(
            op.code ?? 'INDEX_OUT_OF_RANGE',
            this.messages?.[Number(op.message)] ?? op.message,
          );
        }
      });
      this.failures = outputs.map((position) => failures[position]);
    }
    this.upstream = [];
    this.carried = undefined;
    this.open = false;
  }
}

/** The runs whose status has not been fetched from the device yet, oldest first. */
export class StatusLog {
  private readonly runs: RunStatus[] = [];
  private checked = 0;

  constructor(private readonly device: Device) {}

  /** Comes before a run, because it may fail, and then the run's outputs would have no owner. */
  makeRoom(): void {
    if (this.checked >= MAX_CHECKED || this.runs.length >= MAX_OPEN) this.fetch();
  }

  add(run: RunStatus): void {
    this.runs.push(run);
    if (run.flags) this.checked++;
  }

  fetch(): void {
    for (const run of [...this.runs]) {
      const passed = new Uint8Array(run.flags?.count ?? 0);
      if (run.flags) this.device.download(run.flags.buffer, passed);
      this.close(run, passed);
    }
  }

  /** The flags travel with the download that `carry` makes, if there is one, so that there is one copy to wait for. */
  async fetchAsync(carry = (riders: Riders): Promise<void> | undefined => this.carryAlone(riders)): Promise<void> {
    const runs = this.runs.slice();
    const parts: Riders['parts'][number][] = [];
    let bytes = 0;
    for (const { flags } of runs) {
      if (flags) parts.push(flags);
      bytes += flags?.count ?? 0;
    }
    const passed = new Uint8Array(bytes);
    await carry({ parts, into: passed });
    let start = 0;
    for (const run of runs) {
      const end = start + (run.flags?.count ?? 0);
      if (run.open) this.close(run, passed.subarray(start, end));
      start = end;
    }
  }

  private carryAlone({ parts: [first, ...parts], into }: Riders): Promise<void> | undefined {
    return (
      first &&
      this.device.downloadAsync(first.buffer, into.subarray(0, first.count), {
        parts,
        into: into.subarray(first.count),
      })
    );
  }

  private close(run: RunStatus, passed: Uint8Array): void {
    run.close(passed);
    this.runs.shift();
    if (!run.flags) return;
    this.checked--;
    this.device.free(run.flags.buffer);
  }
}
