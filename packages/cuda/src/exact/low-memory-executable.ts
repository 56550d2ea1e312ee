import {
  type Argument,
  type Coroutine,
  complete,
  type DeviceBuffer,
  type Executable,
  isOutOfMemory,
  type Policy,
  type Program,
  SinterError,
  type StepReport,
} from '@sinter/core';
import type { DeviceContext } from '../device-context.js';
import { CudaExecutable } from './executable.js';

/**
 * A program that makes do when memory is short: it drops the caches, then goes without a replay's copies, then takes
 * engines with less workspace, and then with none. A run finds that it has no room before it launches anything.
 */
export class LowMemoryExecutable implements Executable {
  private lean = false;

  private constructor(
    private readonly context: DeviceContext,
    private readonly program: Program,
    private current: CudaExecutable,
  ) {}

  static *load(context: DeviceContext, program: Program): Coroutine<Executable> {
    return new LowMemoryExecutable(context, program, yield* CudaExecutable.load(context, program));
  }

  run(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): void {
    const { addon, nvtx } = this.context.gpu;
    if (nvtx) addon.pushRange(`Sinter program of ${this.program.steps.length} steps`);
    try {
      this.makeDo((executable) => executable.run(inputs, outputs));
    } finally {
      if (nvtx) addon.popRange();
    }
  }

  profile(inputs: readonly Argument[], outputs: readonly DeviceBuffer[]): number[] {
    return this.makeDo((executable) => executable.profile(inputs, outputs));
  }

  optimise(): Coroutine<void> {
    return this.current.optimise();
  }

  describe(): StepReport[] {
    const steps = this.current.describe();
    return this.lean ? steps.map((step) => ({ ...step, detail: `${step.detail}, short of memory` })) : steps;
  }

  dispose(): void {
    this.current.dispose();
  }

  private makeDo<Result>(work: (executable: Executable) => Result): Result {
    try {
      return this.context.pool.budget.retryOnOutOfMemory(() => work(this.current));
    } catch (shortage) {
      for (const policy of isOutOfMemory(shortage) ? this.leanerPolicies() : []) {
        let leaner: CudaExecutable | undefined;
        try {
          leaner = complete(CudaExecutable.load(this.context, { ...this.program, policy }));
          const result = work(leaner);
          [this.current, leaner, this.lean] = [leaner, this.current, true];
          return result;
        } catch (error) {
          // An engine that was asked for by name may not fit the smaller workspace.
          if (!isOutOfMemory(error) && !(error instanceof SinterError && error.code === 'INVALID_SETTING')) throw error;
        } finally {
          leaner?.dispose();
        }
      }
      throw shortage;
    }
  }

  private leanerPolicies(): Policy[] {
    const { policy, arenaBytes } = this.program;
    const spare = this.context.pool.budget.room - arenaBytes;
    if (spare < 0) return [];
    // A power of two, so that programs share their choices. Other engines would give other bits.
    const smaller = Math.floor(2 ** Math.floor(Math.log2(Math.min(spare, policy.workspaceLimit) / 2)));
    const limits = policy.deterministic ? [policy.workspaceLimit] : [...new Set([smaller, 0])];
    return limits.map((workspaceLimit) => ({ ...policy, workspaceLimit, replay: false }));
  }
}
