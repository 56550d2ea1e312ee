// Waiting, in a coroutine, for the addon's threads and for the GPU.

import type { Coroutine, Pending } from '@sinter/core';
import type { CudaAddon, EventHandle, JobHandle } from '@sinter/native';
import type { Gpu } from './gpu.js';

class PendingJob implements Pending {
  private ended = false;
  private hurried = false;
  private listeners: Set<() => void> | undefined;

  constructor(
    private readonly addon: CudaAddon,
    private readonly job: JobHandle<unknown>,
  ) {}

  get done(): boolean {
    this.ended ||= this.addon.isJobDone(this.job);
    return this.ended;
  }

  wait(): void {
    while (!this.done) this.addon.waitForJob(this.job);
  }

  whenDone(listener: () => void): void {
    if (this.done) queueMicrotask(listener);
    else if (this.listeners) this.listeners.add(listener);
    else {
      const listeners = new Set([listener]);
      this.listeners = listeners;
      this.addon.watchJob(this.job, () => {
        for (const each of listeners) each();
      });
    }
  }

  hurry(): void {
    if (!this.hurried) this.addon.hurryJob(this.job);
    this.hurried = true;
  }
}

/** The job's result. The job is cancelled if the coroutine is. */
export function* resultOf<Result>(addon: CudaAddon, job: JobHandle<Result>): Coroutine<Result> {
  const pending = new PendingJob(addon, job);
  try {
    while (!pending.done) yield pending;
  } finally {
    if (!pending.done) addon.cancelJob(job);
  }
  return addon.takeResult(job);
}

/** A GPU that has failed counts as done, and whatever is asked of it next throws. */
class PendingEvent implements Pending {
  private ended = false;
  private readonly listeners = new Set<() => void>();

  constructor(
    private readonly gpu: Gpu,
    private readonly event: EventHandle,
  ) {}

  get done(): boolean {
    try {
      this.ended ||= this.gpu.addon.isEventDone(this.gpu.handle, this.event);
    } catch {
      this.ended = true;
    }
    return this.ended;
  }

  wait(): void {
    try {
      this.gpu.addon.waitForEvent(this.gpu.handle, this.event);
    } catch {
      this.ended = true;
    }
  }

  whenDone(listener: () => void): void {
    if (this.listeners.size === 0) this.poll();
    this.listeners.add(listener);
  }

  private poll(): void {
    const look = (): void => {
      if (!this.done) {
        this.poll();
        return;
      }
      const listeners = [...this.listeners];
      this.listeners.clear();
      for (const listener of listeners) listener();
    };
    setTimeout(look).unref();
  }
}

/** Waits until the GPU has done the work that is queued now. */
export function* queuedWork(gpu: Gpu): Coroutine<void> {
  const pending = new PendingEvent(gpu, gpu.addon.recordEvent(gpu.handle));
  while (!pending.done) yield pending;
}
