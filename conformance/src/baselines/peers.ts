// PyTorch's times, through peers.py.

import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { shareOut } from '../crew/share-out.js';
import { PACKAGE } from '../paths.js';
import { type Timing, timingOf } from '../timing.js';

/** What the report calls each way of running PyTorch. */
export const WAYS = {
  eager: 'PyTorch eager',
  graph: 'PyTorch graphed',
  compiled_graph: 'PyTorch compiled, graphed',
} as const;

export type Way = keyof typeof WAYS;

export interface Peer {
  /** One of peers.py's cases. */
  readonly case: string;
  /** The way that a goal is set against. */
  readonly way: Way;
  /** Ways that are timed besides. */
  readonly also?: readonly Way[];
}

/** A timing, or why there is none. */
export type PeerTime = { readonly time: Timing; readonly peakBytes?: number } | { readonly missing: string };

/** Where PyTorch's times come from. */
export interface PeerSource {
  /** Nothing may be timed until this settles. It gives PyTorch's description, or why it cannot be used. */
  prepare(peers: readonly Peer[]): Promise<Pick<Answer, 'description' | 'error'>>;
  /** `length` is for a case that takes prompts of any length. */
  time(name: string, way: Way, length?: number): Promise<PeerTime>;
  close(): void;
}

/** One line of what peers.py prints. */
interface Answer {
  readonly description?: string;
  readonly times?: readonly number[];
  readonly peakBytes?: number;
  readonly error?: string;
}

/** A Python process is killed if it is waited for this long. */
const PATIENCE_MILLISECONDS = 300_000;

export const pythonCommand = (): string => process.env.PYTHON || 'python3';

/** Python, which imports PyTorch at once and then sleeps until it is asked for something. */
class PeerProcess {
  readonly greeting: Promise<Answer>;
  private readonly child;
  private readonly lines: AsyncIterator<string>;
  private lastWords = '';

  constructor(
    private readonly python: string,
    script: string,
  ) {
    // Each process would otherwise start a compiler for every core.
    this.child = spawn(python, [script], { env: { TORCHINDUCTOR_COMPILE_THREADS: '2', ...process.env } });
    const hear = (words: unknown): void => {
      this.lastWords = String(words).trim().split('\n').at(-1) ?? '';
    };
    this.child.on('error', hear).stderr.on('data', hear);
    // Writing to a process that has died is an error, which `answer` reports.
    this.child.stdin.on('error', () => {});
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    this.greeting = this.answer();
  }

  async ask(request: object): Promise<Answer> {
    const greeting = await this.greeting;
    if (greeting.error !== undefined) return greeting;
    this.child.stdin.write(`${JSON.stringify(request)}\n`);
    return this.answer();
  }

  stop(): void {
    this.child.kill();
  }

  private async answer(): Promise<Answer> {
    const patience = setTimeout(() => this.stop(), PATIENCE_MILLISECONDS);
    const { value, done } = await this.lines.next().finally(() => clearTimeout(patience));
    return done ? { error: `${this.python} stopped: ${this.lastWords || 'it gave no reason'}` } : JSON.parse(value);
  }
}

/** Processes that build and compile the cases side by side, and keep them until they are timed. */
export class Peers implements PeerSource {
  private processes: PeerProcess[] = [];
  private readonly homes = new Map<string, { readonly home: PeerProcess; readonly error?: string }>();
  private readonly times = new Map<string, PeerTime>();

  constructor(
    private readonly jobs: number,
    private readonly python = pythonCommand(),
    private readonly script = join(PACKAGE, 'python/peers.py'),
  ) {
    process.once('exit', () => this.close());
  }

  async prepare(peers: readonly Peer[]): Promise<Answer> {
    const names = [...new Set(peers.map((peer) => peer.case))];
    const length = Math.min(this.jobs, names.length);
    this.processes = Array.from({ length }, () => new PeerProcess(this.python, this.script));
    await shareOut(this.processes, names, async (home, name) => {
      const ways = peers.filter((peer) => peer.case === name).flatMap(({ way, also = [] }) => [way, ...also]);
      this.homes.set(name, { home, error: (await home.ask({ case: name, prepare: ways })).error });
    });
    return this.processes[0].greeting;
  }

  async time(name: string, way: Way, length?: number): Promise<PeerTime> {
    const key = `${name} ${way} ${length}`;
    const time = this.times.get(key) ?? (await this.measure(name, way, length));
    this.times.set(key, time);
    return time;
  }

  close(): void {
    for (const peer of this.processes) peer.stop();
  }

  private async measure(name: string, way: Way, length?: number): Promise<PeerTime> {
    const { home, error: failure } = this.homes.get(name) ?? { error: 'it was not prepared' };
    if (!home || failure !== undefined) return { missing: String(failure) };
    const { times, peakBytes, error } = await home.ask({ case: name, way, length });
    return times ? { time: timingOf(times), peakBytes } : { missing: String(error) };
  }
}
