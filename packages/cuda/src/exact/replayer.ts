import { Background, isOutOfMemory, messageOf, type Pending, SinterError } from '@sinter/core';
import type { Replay } from './replay.js';

/** A program is captured from this run on. */
const CAPTURE_AT = 3;
/** A buffer that has not moved for this many runs is taken to have settled. It doubles each time that one does. */
const SETTLING_RUNS = 32;
/** In a row. Another thread's libraries can spoil a capture. */
const MAX_FAILED_CAPTURES = 4;
/** A run spends at most about this long on taking a capture further. */
const ADVANCE_MILLISECONDS = 2;

/** Keeps a program's CUDA graph in step with where its buffers are. Graphs are captured in the background. */
export class Replayer {
  private current: Replay | undefined;
  private next: { readonly replay: Replay; readonly capture: Background<void> } | undefined;
  private runs = 0;
  private captureAt: number;
  private failures = 0;
  /** For each of the program's inputs and outputs, the run at which it last moved. */
  private readonly movedAt: number[] = [];
  private settlingRuns = SETTLING_RUNS;

  /**
   * `addresses` are those of the run at hand. `plan` lays out a replay that copies the buffers that are moving. A program
   * that `willRepeat` at once has its first run wait for the capture, which costs less than a few direct runs would.
   */
  constructor(
    private readonly addresses: Float64Array,
    private readonly plan: (isMoving: (id: number) => boolean) => Replay,
    private readonly willRepeat = false,
  ) {
    this.captureAt = willRepeat ? 1 : CAPTURE_AT;
  }

  /** The capture that is under way. */
  get pending(): Pending | undefined {
    return this.next?.capture;
  }

  /** Says that a buffer is not where it was in the run before. */
  noteMove(id: number): void {
    this.movedAt[id] = this.runs + 1;
  }

  /** The graph for this run, if one is ready. */
  forRun(): Replay | undefined {
    if (++this.runs < this.captureAt) return undefined;
    const isMoving = (id: number): boolean => this.runs - this.movedAt[id] < this.settlingRuns;
    this.dropUnlessFits();
    if (!this.next && this.current?.moving.every(isMoving)) return this.current;

    if (this.next && !this.next.replay.fits(this.addresses)) this.dropNext();
    if (!this.next) this.startCapture(isMoving);
    if (this.willRepeat && this.runs === 1) this.next?.capture.wait();
    else this.next?.capture.advance(performance.now() + ADVANCE_MILLISECONDS);
    if (this.next?.replay.isCaptured) {
      this.current?.dispose();
      [this.current, this.next, this.failures] = [this.next.replay, undefined, 0];
    }
    // Making room for the next graph may have moved the arena.
    this.dropUnlessFits();
    return this.current;
  }

  /** Drops the graph, and any that is being captured. */
  reset(): void {
    this.dropCurrent();
    this.dropNext();
  }

  private startCapture(isMoving: (id: number) => boolean): void {
    try {
      const replay = this.plan(isMoving);
      if (this.current) this.settlingRuns *= 2;
      this.next = { replay, capture: new Background(replay.capture(), (error) => this.fail(error)) };
    } catch (error) {
      if (!isOutOfMemory(error)) throw error;
      // There is no room for the copies.
      this.dropCurrent();
      this.captureAt = 2 * this.runs;
    }
  }

  private fail(error: unknown): void {
    this.next = undefined;
    if (++this.failures < MAX_FAILED_CAPTURES) return;
    this.captureAt = Infinity;
    this.dropCurrent();
    if (error instanceof SinterError && error.code === 'DEVICE_LOST') return;
    const warning = `A program could not be captured as a CUDA graph, and runs step by step: ${messageOf(error)}`;
    process.emitWarning(warning, { code: 'SINTER_NO_CAPTURE' });
  }

  private dropUnlessFits(): void {
    if (this.current && !this.current.fits(this.addresses)) this.dropCurrent();
  }

  private dropCurrent(): void {
    this.current?.dispose();
    this.current = undefined;
  }

  private dropNext(): void {
    this.next?.capture.cancel();
    this.next?.replay.dispose();
    this.next = undefined;
  }
}
