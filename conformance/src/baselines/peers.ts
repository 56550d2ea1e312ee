// PyTorch's times, through peers.py.

import { type ChildProcess, spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PACKAGE } from '../paths.js';

export interface Peer {
  /** One of peers.py's cases. */
  readonly case: string;
  readonly way: 'eager' | 'compiled_graph';
}

/** A median, or why there is none. */
export type PeerTime = { readonly milliseconds: number } | { readonly missing: string };

/** One line of what peers.py prints. */
interface Answer {
  readonly description?: string;
  readonly milliseconds?: number;
  readonly error?: string;
}

const SCRIPT = join(PACKAGE, 'peers.py');

/** A Python process is killed if it is waited for this long. */
const PATIENCE_MILLISECONDS = 300_000;

const ended = (child: ChildProcess): Promise<void> =>
  new Promise((resolve) => child.on('error', () => resolve()).on('close', () => resolve()));

/** One Python process, which imports PyTorch at once and then sleeps until it is asked for a time. */
export class Peers {
  private readonly child;
  private readonly lines: AsyncIterator<string>;
  private readonly warmers: ChildProcess[] = [];
  private lastWords = '';

  constructor(
    private readonly python = process.env.PYTHON || 'python3',
    private readonly script = SCRIPT,
  ) {
    this.child = spawn(python, [script, 'serve']);
    const hear = (words: unknown): void => {
      this.lastWords = String(words).trim().split('\n').at(-1) ?? '';
    };
    this.child.on('error', hear).stderr.on('data', hear);
    // Writing to a process that has died is an error, which `answer` reports.
    this.child.stdin.on('error', () => {});
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    process.once('exit', () => this.close());
  }

  /**
   * Fills torch.compile's disk cache for `peers`, side by side. Nothing may be timed until this settles. It gives
   * PyTorch's description, or why it cannot be used.
   */
  async prepare(peers: readonly Peer[]): Promise<Answer> {
    const compiled = new Set(peers.filter(({ way }) => way === 'compiled_graph').map((peer) => peer.case));
    for (const name of compiled) {
      this.warmers.push(
        spawn(this.python, [this.script, 'warm', name], { stdio: 'ignore', timeout: PATIENCE_MILLISECONDS }),
      );
    }
    // A warm-up that fails only makes the timing slower, or fail with the same cause.
    const warmed = Promise.all(this.warmers.map(ended));
    const greeting = await this.answer();
    if (greeting.error !== undefined) this.close();
    await warmed;
    return greeting;
  }

  async time(peer: Peer): Promise<PeerTime> {
    this.child.stdin.write(`${JSON.stringify(peer)}\n`);
    const { milliseconds, error } = await this.answer();
    return milliseconds === undefined ? { missing: String(error) } : { milliseconds };
  }

  close(): void {
    for (const child of [this.child, ...this.warmers]) child.kill();
  }

  private async answer(): Promise<Answer> {
    const patience = setTimeout(() => this.child.kill(), PATIENCE_MILLISECONDS);
    const { value, done } = await this.lines.next().finally(() => clearTimeout(patience));
    return done ? { error: `${this.python} stopped: ${this.lastWords || 'it gave no reason'}` } : JSON.parse(value);
  }
}
