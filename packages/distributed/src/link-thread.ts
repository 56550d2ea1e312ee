// A rank's connection to the hub. It has a thread of its own, so that it hears of a lost rank while the rank's own
// thread is blocked, and so that the rank can wait for an answer without returning to the event loop.

import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { parentPort, workerData } from 'node:worker_threads';
import { Hub } from './hub.js';
import type { LinkCall, LinkNews, LinkSetup } from './link.js';
import { listen, send } from './messages.js';

/** The hub knows which rank is late, so its time-out comes first. */
const MARGIN_MS = 2000;
const RETRY_MS = 50;
const ALARM_CHECK_MS = 20;

const { place, port, alarm, bell } = workerData as LinkSetup;
const where = `${place.address}:${place.port}`;
let failed = false;

function tell(news: LinkNews): void {
  port.postMessage(news);
  Atomics.add(bell, 0, 1);
  Atomics.notify(bell, 0);
}

function fail(reason: string | undefined): void {
  if (failed) return;
  failed = true;
  tell({ failure: reason });
  Atomics.store(alarm, 0, 1);
  parentPort?.postMessage(undefined);
}

/** Tries until rank 0 listens, since ranks start in any order. */
async function reachHub(): Promise<Socket> {
  const signal = AbortSignal.timeout(place.timeoutMs);
  let problem = 'no answer';
  while (!signal.aborted) {
    const socket = connect(place.port, place.address);
    try {
      await once(socket, 'connect', { signal });
      // With nobody listening, a socket that is given the very port that it calls connects to itself.
      if (socket.localPort !== socket.remotePort || socket.localAddress !== socket.remoteAddress) return socket;
    } catch (error) {
      if (!signal.aborted) problem = (error as NodeJS.ErrnoException).code ?? String(error);
    }
    socket.destroy();
    await sleep(RETRY_MS);
  }
  throw new Error(`rank 0 could not be reached at ${where} within ${place.timeoutMs} ms (${problem})`);
}

function relay(socket: Socket): void {
  const unanswered: LinkCall[] = [];
  let timer: NodeJS.Timeout | undefined;
  let joined = false;
  const watch = (): void => {
    if (unanswered.length === 0) return;
    const complain = (): void => fail(`rank 0 at ${where} did not answer within ${place.timeoutMs} ms`);
    timer ??= setTimeout(complain, place.timeoutMs + MARGIN_MS);
  };

  socket.on('error', () => {});
  socket.on('close', () =>
    fail(joined ? 'rank 0 was lost: its connection has closed' : `what listens at ${where} is not rank 0, or was lost`),
  );
  listen(socket, (header, payload) => {
    if (header.kind !== 'answer') return fail(header.kind === 'failure' ? header.reason : `${where} is not rank 0`);
    clearTimeout(timer);
    timer = undefined;
    // A copy, or the whole pool that a small Buffer lies in would be sent.
    if (unanswered.shift()?.awaited) tell({ payload: new Uint8Array(payload), lengths: header.lengths });
    if (!joined) parentPort?.postMessage(undefined);
    joined = true;
    watch();
  });
  send(socket, { kind: 'hello', job: place.job, rank: place.rank, size: place.size });
  port.on('message', (call: LinkCall) => {
    unanswered.push(call);
    send(socket, { kind: 'call', description: call.description }, call.payloads);
    watch();
  });
  // NCCL's watchdog raises the alarm too, and the other ranks must hear of that.
  const alarmCheck = setInterval(() => {
    if (Atomics.load(alarm, 0) === 0) return;
    clearInterval(alarmCheck);
    fail(undefined);
    socket.destroy();
  }, ALARM_CHECK_MS);
}

async function main(): Promise<void> {
  if (place.rank === 0) {
    await new Hub(place).start().catch(({ code }: NodeJS.ErrnoException) => {
      const cure = code === 'EADDRINUSE' ? 'Choose another MASTER_PORT' : "MASTER_ADDR must be rank 0's own address";
      throw new Error(`rank 0 cannot listen at ${where} (${code}). ${cure}`);
    });
  }
  relay(await reachHub());
}

main().catch((error: Error) => fail(error.message));
