// Spreads independent work over streams, which a device may run side by side: a filter's gradient beside the next
// layer's, or one recurrent layer a few steps behind another.

import type { Target } from '../target.js';

export interface Job {
  /** How long it is expected to take. */
  readonly time: number;
  /** The earlier jobs that it must wait for. */
  readonly needs: readonly number[];
}

/** When and where a job is expected to run. */
export interface Slot {
  readonly job: number;
  readonly stream: number;
  readonly start: number;
  readonly end: number;
  readonly latestEnd: number;
  /** For each stream, the end of its last job that is sure to be done when this one starts. */
  readonly done: readonly number[];
}

export const precedes = (earlier: Slot, later: Slot): boolean => earlier.end <= later.done[earlier.stream];

export const lengthOf = (slots: readonly Slot[]): number => slots.reduce((most, { end }) => Math.max(most, end), 0);

/** The jobs' positions, by when each could start if there were streams for all. */
export function soonestFirst(jobs: readonly Job[]): number[] {
  const starts: number[] = [];
  for (const { needs } of jobs) {
    starts.push(needs.reduce((time, need) => Math.max(time, starts[need] + jobs[need].time), 0));
  }
  return [...jobs.keys()].sort((a, b) => starts[a] - starts[b]);
}

/** Gives each job in turn the stream on which it starts soonest, and lists them by their starts. */
export function overlap(
  jobs: readonly Job[],
  { streams, costs }: Pick<Target, 'streams' | 'costs'>,
  turns: Iterable<number> = jobs.keys(),
): Slot[] {
  const slots = new Array<Slot>(jobs.length);
  const latest = new Array<Slot | undefined>(streams).fill(undefined);
  for (const job of turns) {
    const { time: length, needs } = jobs[job];
    const awaited = needs.map((need) => slots[need]);
    const freeAt = (stream: number): number => latest[stream]?.end ?? 0;
    const startOn = (stream: number): number =>
      awaited.reduce(
        (time, other) => Math.max(time, other.end + (other.stream === stream ? 0 : costs.streamWait)),
        freeAt(stream),
      );
    let [stream, start] = [0, startOn(0)];
    for (let other = 1; other < streams; other++) {
      const time = startOn(other);
      // A tie goes to the busier stream, which leaves the idle one to later jobs that could start early.
      if (time < start || (time === start && freeAt(other) > freeAt(stream))) [stream, start] = [other, time];
    }
    const done = new Array<number>(streams).fill(0);
    for (const other of [...awaited, latest[stream]]) {
      for (let i = 0; other && i < streams; i++)
        done[i] = Math.max(done[i], i === other.stream ? other.end : other.done[i]);
    }
    const end = start + length;
    // Side by side, jobs take longer than they would alone.
    slots[job] = { job, stream, start, end, latestEnd: end + 2 * (end - start) + 8 * costs.launch, done };
    latest[stream] = slots[job];
  }
  return slots.sort((a, b) => a.start - b.start);
}

/**
 * The last position at which the memory that the slot at `position` touches is best left alone. Handing it on sooner
 * would make a job on another stream wait for this one.
 */
export function lastBeside(slots: readonly Slot[], position: number): number {
  const slot = slots[position];
  let last = position;
  for (let i = position + 1; i < slots.length && slots[i].start < slot.latestEnd; i++)
    if (!precedes(slot, slots[i])) last = i;
  return last;
}
