import { createHash } from 'node:crypto';
import { invalid, isFloat, reshape, SinterError, show, type TensorType, type Value } from '@sinter/core';
import { Communicator, canSum, listGpus } from '@sinter/cuda';
import type { Runtime } from '@sinter/runtime';
import { checkWhole, findRuntime, referenceRuntime, type SettingChanges, settings } from '@sinter/runtime';
import { Buckets } from './buckets.js';
import { GpuTransport } from './gpu-transport.js';
import { Link } from './link.js';
import { type GroupOptions, isLoopback, type Rendezvous, rendezvousOf } from './rendezvous.js';
import {
  allOrNone,
  type Collective,
  groupFailure,
  resultTypeOf,
  SocketTransport,
  type Transport,
} from './transport.js';

/** How some tensors are summed or averaged over the ranks. */
export interface Reduction {
  /** Records the buckets. */
  pack(values: readonly Value[]): Value[];
  /** Sums held buckets over the ranks, and gives held ones. */
  exchange(buckets: readonly Value[]): Value[];
  /** Records the results. */
  unpack(buckets: readonly Value[]): Value[];
}

interface Connection {
  readonly link: Link;
  readonly transport: Transport;
}

/** Short, for people, but different for any two calls that do not match. `outline` tells how the tensors are named. */
function describe(op: string, types: readonly TensorType[], outline: string): string {
  const shown = types.map(({ dtype, shape }) => dtype + show(shape));
  const digest = createHash('sha256').update(`${outline} ${shown}`).digest('hex').slice(0, 8);
  return `${op}(${shown.slice(0, 3).join(', ')}${shown.length > 3 ? ` and ${shown.length - 3} more` : ''}) #${digest}`;
}

async function connect(runtime: Runtime, place: Rendezvous): Promise<Connection> {
  const { device } = runtime;
  const onGpu = device.kind === 'cuda';
  if (onGpu) {
    // Left to itself, NCCL listens on an interface that other machines can reach.
    if (isLoopback(place.address)) process.env.NCCL_SOCKET_IFNAME ??= 'lo';
    Communicator.openLibrary(device, settings().libraryPath);
  }
  const id = onGpu && place.rank === 0 ? [Communicator.newId(device)] : [];
  const link = new Link(place);
  try {
    const payloads = await link.join(`init on ${onGpu ? 'a GPU' : 'the reference device'}`, id);
    if (!payloads) throw groupFailure(place, link.reason as string);
    const transport = onGpu
      ? new GpuTransport(runtime, link, place, payloads[0])
      : new SocketTransport(runtime, link, place);
    return { link, transport };
  } catch (error) {
    link.close();
    throw error;
  }
}

/**
 * This process's part in a group of processes, each with one device. It is what each frontend's `Group` wraps. Collectives
 * borrow values that need not be held, and give held ones.
 */
export class Ranks {
  private closed = false;

  /** Joins the other ranks. Unless a GPU was chosen by its number, the frontend's `configure` is given the rank's own. */
  static async join(options: GroupOptions | undefined, configure: (changes: SettingChanges) => void): Promise<Ranks> {
    const place = rendezvousOf(options);
    const gpus = place.size > 1 && ['auto', 'cuda'].includes(settings().device) ? listGpus().length : 0;
    // A scheduler may show each rank only its own GPU.
    if (gpus > 0) configure({ device: `cuda:${place.localRank % gpus}` });
    const runtime = findRuntime() ?? referenceRuntime();
    return new Ranks(runtime, place.rank, place.size, place.size > 1 ? await connect(runtime, place) : undefined);
  }

  private constructor(
    readonly runtime: Runtime,
    readonly rank: number,
    readonly size: number,
    private readonly connection: Connection | undefined,
  ) {
    if (connection) process.on('exit', this.onExit);
  }

  /** The steps of `reduce` one by one, so that the first and the last can be compiled into their neighbours. */
  reduction(op: 'sum' | 'average', given: readonly TensorType[], outline: string): Reduction {
    const types = given.map(({ shape, dtype }) => ({ shape, dtype }));
    for (const { dtype, shape } of types) {
      if (op === 'sum' ? canSum(dtype) : isFloat(dtype)) continue;
      invalid(
        op,
        `it takes floats${op === 'sum' ? ' and integers of 8, 32 or 64 bits' : ''}, not a ${dtype}${show(shape)}`,
      );
    }
    const buckets = new Buckets(types);
    const description = describe(op, types, outline);
    return {
      pack: (values) => buckets.pack(values, op === 'sum' ? 1 : this.size),
      exchange: (values) => this.run(op, { kind: 'sum' }, description, values),
      unpack: (values) => buckets.unpack(values),
    };
  }

  reduce(op: 'sum' | 'average', values: readonly Value[], outline: string): Value[] {
    const { runtime } = this;
    const reduction = this.reduction(op, values, outline);
    this.check(op);
    if (!this.connection) return allOrNone(runtime, values, (value) => runtime.hold(value));
    const buckets = reduction.exchange(reduction.pack(values));
    try {
      return allOrNone(runtime, reduction.unpack(buckets), (value) => runtime.hold(value));
    } finally {
      for (const bucket of buckets) runtime.release(bucket);
    }
  }

  broadcast(values: readonly Value[], outline: string, root: number): Value[] {
    checkWhole('broadcast', 'the root', root, 0, this.size - 1);
    const description = `${describe('broadcast', values, outline)} from rank ${root}`;
    return this.run('broadcast', { kind: 'broadcast', root }, description, values);
  }

  gather(values: readonly Value[], outline: string): Value[] {
    return this.run('gather', { kind: 'gather' }, describe('gather', values, outline), values);
  }

  barrier(): void {
    this.check('barrier');
    if (!this.meet('barrier')) throw this.connection?.transport.failure();
  }

  /** Waits for the others, which may still need this rank for their last collective. A failure is no error here. */
  close(): void {
    if (this.closed) return;
    try {
      if (this.connection && !this.connection.link.failed) this.meet('close');
    } finally {
      this.leave();
    }
  }

  private readonly onExit = (code: number): void => {
    if (code === 0) this.close();
    else this.leave();
  };

  private leave(): void {
    this.closed = true;
    process.off('exit', this.onExit);
    // The transport comes first, because it counts what has finished until the alarm is raised.
    this.connection?.transport.close();
    this.connection?.link.close();
  }

  private meet(description: string): boolean {
    this.runtime.synchronize();
    return !this.connection || this.connection.link.exchange(description) !== undefined;
  }

  private check(op: string): void {
    if (this.closed) throw new SinterError('DISPOSED', `${op}: the group has been closed`);
    if (this.connection?.link.failed) throw this.connection.transport.failure();
    if (this.runtime.tracing) invalid(op, 'a collective cannot be part of a compiled function: call it between two');
  }

  private run(op: string, collective: Collective, description: string, values: readonly Value[]): Value[] {
    const { runtime, connection } = this;
    this.check(op);
    if (!connection) {
      return allOrNone(runtime, values, (value) =>
        runtime.hold(reshape(value, resultTypeOf(collective, value, 1).shape)),
      );
    }
    const held = allOrNone(runtime, values, (value) => runtime.hold(value));
    try {
      // Whatever else is pending, such as a running mean, would otherwise repeat the forward pass later.
      runtime.flush();
      return connection.transport.run(collective, description, held);
    } finally {
      for (const value of held) runtime.release(value);
    }
  }
}
