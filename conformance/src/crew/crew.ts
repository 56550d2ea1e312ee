// Processes that load and tune benchmarks side by side, and then measure them one at a time.

import { type ChildProcess, fork } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Benchmark } from '../benchmarks/benchmark.js';
import type { Choices } from '../cases/case.js';
import { type Outcome, thrown } from '../outcome.js';
import { endTurnOf } from './gpu-turns.js';
import { shareOut } from './share-out.js';

export interface Order {
  readonly stage: 'load' | 'tune' | 'measure';
  readonly name: string;
  readonly context: Choices;
  readonly lock: string;
}

/** A process is killed if one order takes this long. */
const PATIENCE_MILLISECONDS = 300_000;

class Worker {
  readonly held: Benchmark[] = [];
  private readonly child: ChildProcess;
  private readonly death: Promise<Error>;

  constructor(script: URL, lock: string) {
    this.child = fork(script, { serialization: 'advanced' });
    this.death = new Promise((resolve) => {
      this.child.on('error', resolve).on('exit', (status, signal) => {
        endTurnOf(this.child.pid, lock);
        resolve(new Error(`its process ended with ${signal ?? `status ${status}`}`));
      });
    });
  }

  async obey(row: Benchmark, order: Order): Promise<Outcome | undefined> {
    const patience = setTimeout(() => this.stop(), PATIENCE_MILLISECONDS);
    const reply = new Promise<{ outcome?: Outcome }>((resolve) => this.child.once('message', resolve));
    this.child.send(order, () => {});
    const first = await Promise.race([reply, this.death]).finally(() => clearTimeout(patience));
    return first instanceof Error ? { ...thrown(row, first), stack: undefined } : first.outcome;
  }

  stop(): void {
    this.child.kill('SIGKILL');
  }
}

export class Crew {
  private readonly folder = mkdtempSync(join(tmpdir(), 'sinter-crew-'));
  private readonly lock = join(this.folder, 'gpu');
  private readonly workers: readonly Worker[];
  /** Of the benchmarks that ended before they were measured. */
  private readonly ended = new Map<Benchmark, Outcome>();

  constructor(
    size: number,
    private readonly context: Choices,
    script = new URL('./worker.js', import.meta.url),
  ) {
    this.workers = Array.from({ length: size }, () => new Worker(script, this.lock));
    process.once('exit', () => this.close());
  }

  /** Each benchmark waits for `isReady`, and is left out if that says no. */
  load(rows: readonly Benchmark[], isReady: (row: Benchmark) => Promise<boolean>): Promise<void> {
    return shareOut(this.workers, rows, async (worker, row) => {
      if (!(await isReady(row))) return;
      worker.held.push(row);
      await this.advance(worker, row, 'load');
    });
  }

  /** Nothing else may use the GPU meanwhile. */
  async tune(): Promise<void> {
    await Promise.all(
      this.workers.map(async (worker) => {
        for (const row of worker.held) await this.advance(worker, row, 'tune');
      }),
    );
  }

  /** Gives nothing for a case that was not loaded here. */
  async measure(name: string): Promise<Outcome | undefined> {
    for (const worker of this.workers) {
      const row = worker.held.find((held) => held.name === name);
      if (!row) continue;
      await this.advance(worker, row, 'measure');
      return this.ended.get(row);
    }
    return undefined;
  }

  close(): void {
    for (const worker of this.workers) worker.stop();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private async advance(worker: Worker, row: Benchmark, stage: Order['stage']): Promise<void> {
    if (this.ended.has(row)) return;
    const outcome = await worker.obey(row, { stage, name: row.name, context: this.context, lock: this.lock });
    if (outcome) this.ended.set(row, outcome);
  }
}
