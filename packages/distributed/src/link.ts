import { once } from 'node:events';
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { messageOf } from '@sinter/core';
import type { Rendezvous } from './rendezvous.js';

export interface LinkSetup {
  readonly place: Rendezvous;
  readonly port: MessagePort;
  /** Not 0 once the group has failed. */
  readonly alarm: Int32Array;
  /** Rises with each piece of news. */
  readonly bell: Int32Array;
}

export interface LinkCall {
  readonly description: string;
  readonly payloads: readonly Uint8Array[];
  readonly awaited: boolean;
}

/** A failure has no reason if it began with the alarm. */
export type LinkNews =
  { readonly payload: Uint8Array; readonly lengths: readonly number[] } | { readonly failure: string | undefined };

/** The thread keeps the time-outs. This much later, it must have died. */
const MARGIN_MS = 30_000;

const sharedWord = (): Int32Array => new Int32Array(new SharedArrayBuffer(4));

/** A rank's line to the others, through `link-thread.ts`. Every rank must make the same calls in the same order. */
export class Link {
  readonly alarm = sharedWord();
  private readonly bell = sharedWord();
  private readonly port: MessagePort;
  private readonly thread: Worker;
  private answer: Uint8Array[] | undefined;
  private failure: { reason: string | undefined } | undefined;

  constructor(private readonly place: Rendezvous) {
    const { port1, port2 } = new MessageChannel();
    const workerData: LinkSetup = { place, port: port2, alarm: this.alarm, bell: this.bell };
    this.port = port1;
    this.thread = new Worker(new URL('./link-thread.js', import.meta.url), {
      workerData,
      transferList: [port2],
      execArgv: [],
    });
    this.thread.on('error', (error) => this.fail(messageOf(error)));
  }

  get failed(): boolean {
    return Atomics.load(this.alarm, 0) !== 0;
  }

  /** Why the group has failed, unless it was for the GPU's sake. */
  get reason(): string | undefined {
    this.readNews();
    return this.failure?.reason;
  }

  /** The first call, which leaves the event loop free while the other ranks start. Otherwise it is as `exchange`. */
  async join(description: string, payloads: readonly Uint8Array[]): Promise<Uint8Array[] | undefined> {
    this.post({ description, payloads, awaited: true });
    await once(this.thread, 'message').catch(() => {});
    this.thread.unref();
    return this.awaitAnswer();
  }

  /** Blocks until all ranks have made this call, and gives the payload of each; or nothing if the group has failed. */
  exchange(description: string, payloads: readonly Uint8Array[] = []): Uint8Array[] | undefined {
    this.post({ description, payloads, awaited: true });
    return this.awaitAnswer();
  }

  /** Makes a call without waiting. If the ranks turn out to disagree on it, the alarm is raised. */
  announce(description: string): void {
    this.post({ description, payloads: [], awaited: false });
  }

  close(): void {
    this.fail(undefined);
    void this.thread.terminate();
  }

  private post(call: LinkCall): void {
    this.port.postMessage(call);
  }

  private fail(reason: string | undefined): void {
    this.readNews();
    this.failure ??= { reason };
    Atomics.store(this.alarm, 0, 1);
  }

  private awaitAnswer(): Uint8Array[] | undefined {
    for (;;) {
      const rung = Atomics.load(this.bell, 0);
      this.readNews();
      const { answer } = this;
      this.answer = undefined;
      if (answer || this.failure) return answer;
      const outcome = Atomics.wait(this.bell, 0, rung, this.place.timeoutMs + MARGIN_MS);
      if (outcome === 'timed-out') this.fail(`the other ranks did not answer within ${this.place.timeoutMs} ms`);
    }
  }

  private readNews(): void {
    for (let next = receiveMessageOnPort(this.port); next; next = receiveMessageOnPort(this.port)) {
      const news = next.message as LinkNews;
      if ('failure' in news) {
        this.failure ??= { reason: news.failure };
        continue;
      }
      let end = 0;
      this.answer = Array.from({ length: this.place.size }, (_, rank) => {
        const start = end;
        end += news.lengths[rank] ?? 0;
        return news.payload.subarray(start, end);
      });
    }
  }
}
