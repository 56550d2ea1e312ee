// A cuBLASLt matmul whose sizes are given at each run.

import { Background, type Binding, type Coroutine, dim, together } from '@sinter/core';
import type { MatmulDescription, TaskHandle } from '@sinter/native';
import { unlessFailing } from '../candidates/exclusions.js';
import type { SymbolicMatmul } from '../candidates/gemm.js';
import type { Gpu } from '../gpu.js';
import { resultOf } from '../jobs.js';
import type { GeneralLaunch } from './launch-list.js';

const SIZES = ['m', 'n', 'k', 'batch'] as const;
/** Beyond this many, the nearest of them serves. */
const MAX_BUCKETS = 256;
/** No kernel needs its rows aligned further, in elements. */
const MAX_ALIGNMENT = 16;
/** The exponents of the lengths that prompts usually have. */
const PROMPT_BUCKETS = [4, 5, 6, 7, 8, 9, 10, 11, 12];
/** An algorithm for few rows may split its sums, and then refuses many more. So there is always one for this many too. */
const LARGE_BUCKET = 12;

export interface PlannedMatmul {
  /** For each of `SIZES`, the exponent of the power of two that it was planned for. */
  readonly bucket: readonly number[];
  readonly task: TaskHandle;
  readonly workspace: number;
}

/**
 * It has an algorithm for each bucket of sizes that it has met. Finding and loading one takes too long for a run to wait,
 * so sizes in a new bucket take the nearest one's until theirs is ready.
 */
export class GeneralMatmul {
  /** A bucket that cuBLASLt has nothing for, or that is being planned, has no entry of its own. */
  private readonly planned = new Map<string, PlannedMatmul | undefined>();
  private readonly planning = new Set<Background<unknown>>();

  private first: TaskHandle | undefined;

  constructor(
    private readonly gpu: Gpu,
    private readonly matmul: SymbolicMatmul,
  ) {}

  /**
   * Makes it ready for a first run, and says whether cuBLASLt has an algorithm. One that is `ofPrompts` gets those for all
   * their usual lengths now, since loading a kernel later would hold up a prompt's launches for longer than they take.
   */
  *prepare(example: Binding, ofPrompts = false): Coroutine<boolean> {
    if (this.gpu.leftOut.has('cuBLASLt')) return false;
    const own = this.bucketOf(example);
    const [open, another] = [...SIZES.keys()].filter((i) => dim.isSymbolic(this.matmul[SIZES[i]]));
    const usual = ofPrompts ? PROMPT_BUCKETS : own[open] < LARGE_BUCKET ? [LARGE_BUCKET] : [];
    const exponents = open !== undefined && another === undefined ? usual : [];
    const buckets = [own, ...exponents.filter((each) => each !== own[open]).map((each) => own.with(open, each))];
    const plans = together(buckets.map((bucket) => this.plan(bucket)));
    this.first = (yield* unlessFailing(this.gpu, 'cuBLASLt', plans))?.[0]?.task;
    return this.first !== undefined;
  }

  /** Its launch on these operands, the last of which is the workspace. */
  launchOn(slots: readonly number[]): GeneralLaunch {
    const { m, n, k, batch, strideA, strideB } = this.matmul;
    const sizes = [m, n, k, batch, strideA, strideB];
    return { task: this.first as TaskHandle, slots, sizes, blocks: 0, threads: 0, matmul: this };
  }

  /** The algorithm for a run. */
  at(binding: Binding): PlannedMatmul {
    const { planned } = this;
    const bucket = this.bucketOf(binding);
    const own = planned.get(bucket.join());
    if (own) return own;
    if (!planned.has(bucket.join()) && planned.size < MAX_BUCKETS) {
      planned.set(bucket.join(), undefined);
      // If this fails, the nearest goes on serving, and a fault of the GPU is reported by the next run.
      const work = new Background(this.plan(bucket));
      this.planning.add(work);
      work.whenDone(() => this.planning.delete(work));
    }
    const distanceTo = (other: PlannedMatmul): number =>
      other.bucket.reduce((total, exponent, i) => total + Math.abs(exponent - bucket[i]), 0);
    const ready = [...planned.values()].filter((other) => other !== undefined);
    return ready.reduce((best, other) => (distanceTo(other) < distanceTo(best) ? other : best));
  }

  dispose(): void {
    for (const work of this.planning) work.cancel();
  }

  private bucketOf(binding: Binding): number[] {
    return SIZES.map((name) => Math.ceil(Math.log2(binding.of(this.matmul[name]))));
  }

  /** The sizes at the top of a bucket. A row that may have any alignment is given the worst that it can have. */
  private descriptionOf(bucket: readonly number[]): MatmulDescription {
    const { matmul } = this;
    const rows = ['m', matmul.transposeA ? 'k' : 'm', matmul.transposeB ? 'n' : 'k'];
    const [m, n, k, batch] = SIZES.map((name, i) => {
      const [size, top] = [matmul[name], 2 ** bucket[i]];
      if (typeof size === 'number') return size;
      const factor = dim.knownFactor(size);
      const alignment = factor & -factor;
      return rows.includes(name) && alignment < MAX_ALIGNMENT ? Math.max(top - alignment, alignment) : top;
    });
    return {
      ...matmul,
      choices: 1,
      m,
      n,
      k,
      batch,
      strideA: matmul.strideA === 0 ? 0 : m * k,
      strideB: matmul.strideB === 0 ? 0 : k * n,
    };
  }

  private *plan(bucket: readonly number[]): Coroutine<PlannedMatmul | undefined> {
    const { addon, handle } = this.gpu;
    const choices = yield* resultOf(addon, addon.planMatmul(handle, this.descriptionOf(bucket)));
    const task =
      choices.list.length > 0 ? yield* resultOf(addon, addon.buildChoice(handle, choices.handle, 0)) : undefined;
    const planned = task && { bucket, task, workspace: addon.workspaceOf(task) };
    this.planned.set(bucket.join(), planned);
    return planned;
  }
}
