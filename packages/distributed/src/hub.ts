import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { type Header, listen, send } from './messages.js';
import type { Rendezvous } from './rendezvous.js';

interface Call {
  readonly description: string;
  readonly payload: Uint8Array;
}

interface Member {
  readonly socket: Socket;
  /** The calls that are not answered yet, oldest first. */
  readonly calls: Call[];
}

function listed(ranks: readonly number[]): string {
  const more = ranks.length > 8 ? ` and ${ranks.length - 8} more` : '';
  return `${ranks.length > 1 ? 'ranks' : 'rank'} ${ranks.slice(0, 8).join(', ')}${more}`;
}

/**
 * Runs beside rank 0, and has a connection to every rank. It answers a collective once all ranks have called it alike,
 * and tells them all when one is lost, is late or disagrees.
 */
export class Hub {
  private readonly server = createServer((socket) => this.greet(socket));
  private readonly members: (Member | undefined)[];
  private timer: NodeJS.Timeout | undefined;
  private failure: string | undefined;

  constructor(private readonly place: Rendezvous) {
    this.members = new Array(place.size).fill(undefined);
  }

  async start(): Promise<void> {
    this.server.listen(this.place.port, this.place.address);
    await once(this.server, 'listening');
    this.server.on('error', (error) => this.fail(`rank 0 cannot accept the others (${error.message})`));
  }

  private greet(socket: Socket): void {
    let rank: number | undefined;
    socket.on('error', () => {});
    socket.on('close', () => rank !== undefined && this.fail(`rank ${rank} was lost: its connection has closed`));
    listen(socket, (header, payload) => {
      if (rank === undefined) rank = this.admit(socket, header);
      else if (header.kind === 'call') this.record(rank, { description: header.description, payload });
    });
  }

  private admit(socket: Socket, header: Header): number | undefined {
    if (socket.writableEnded) return undefined;
    if (header.kind !== 'hello') throw new Error('it is not a rank');
    const reason = this.objectionTo(header);
    if (reason !== undefined) {
      send(socket, { kind: 'failure', reason });
      socket.end();
      return undefined;
    }
    this.members[header.rank] = { socket, calls: [] };
    if (this.members.every(Boolean)) this.server.close();
    return header.rank;
  }

  private objectionTo({ job, rank, size }: Extract<Header, { kind: 'hello' }>): string | undefined {
    if (job !== this.place.job) return `port ${this.place.port} belongs to another job: choose another MASTER_PORT`;
    if (size !== this.place.size) return `rank ${rank} counts ${size} ranks, but rank 0 counts ${this.place.size}`;
    if (!Number.isInteger(rank) || rank < 0 || rank >= size) return `there is no rank ${rank}`;
    return this.members[rank] ? `two processes claim to be rank ${rank}` : this.failure;
  }

  private record(rank: number, call: Call): void {
    if (this.failure !== undefined) return;
    this.members[rank]?.calls.push(call);
    if (this.members.every((member) => member?.calls.length)) this.answer(this.members as Member[]);
    const waiting = this.members.find((member) => member?.calls.length)?.calls[0];
    if (!waiting) return;
    this.timer ??= setTimeout(() => {
      const late = this.members.flatMap((member, index) => (member?.calls.length ? [] : [index]));
      this.fail(`${listed(late)} did not reach ${waiting.description} within ${this.place.timeoutMs} ms`);
    }, this.place.timeoutMs);
  }

  private answer(members: readonly Member[]): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    const calls = members.map((member) => member.calls.shift() as Call);
    const odd = calls.findIndex(({ description }) => description !== calls[0].description);
    if (odd >= 0) {
      this.fail(`the ranks disagree: rank 0 is at ${calls[0].description}, rank ${odd} at ${calls[odd].description}`);
      return;
    }
    const payloads = calls.map(({ payload }) => payload);
    const lengths = payloads.some(({ length }) => length > 0) ? payloads.map(({ length }) => length) : [];
    // Rank 0 hears last, because its process may end as soon as it has.
    for (const { socket } of members.toReversed()) send(socket, { kind: 'answer', lengths }, payloads);
  }

  private fail(reason: string): void {
    if (this.failure !== undefined) return;
    this.failure = reason;
    for (const member of this.members.toReversed()) if (member) send(member.socket, { kind: 'failure', reason });
  }
}
