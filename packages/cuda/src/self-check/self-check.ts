import {
  bytesPer,
  type Coroutine,
  compileGraph,
  type Device,
  type DType,
  inflate,
  isOutOfMemory,
  keyOf,
  leadingNodeOf,
  messageOf,
  type Program,
  SharedWork,
  SinterError,
  together,
} from '@sinter/core';
import type { Binaries } from '../caches/binaries.js';
import type { DiskCache } from '../caches/disk-cache.js';
import type { DeviceContext } from '../device-context.js';
import { driverRelease } from '../discovery/libraries.js';
import { hasTiledKernel, usesCudnn } from '../gpu.js';
import { kernelsFor, PRELUDE } from '../kernels/index.js';
import { warnOnce } from '../warnings.js';
import { CASES, type Part } from './cases.js';
import { faultIn } from './comparison.js';

const DTYPES: readonly DType[] = ['float32', 'float16', 'bfloat16'];
const CURE =
  'Update the driver or run `npx sinter setup`, and please report this. `npx sinter cache --clear` checks again.';

type Check = readonly [Part, DType];

const OF_BYTES: Check = ['8-bit kernel', 'int8'];

/** Leaves the kernels of the check that `open` makes in the disk cache. */
export function* compileFirstCheck(binaries: Binaries): Coroutine<void> {
  const { main } = yield* compileGraph(CASES['generated kernels'].graphIn('float32'), 'fp32');
  const kernels = main.program.steps.flatMap(({ body }) => kernelsFor(inflate(body), false).kernels);
  yield* together(kernels.map((kernel) => binaries.of(kernel)));
}

/**
 * Checks each part of the device against the reference, the first time that a combination of card, driver and libraries
 * needs it, and leaves out what is wrong. A part is checked beside the loading of the first program that uses it, which
 * starts the same libraries anyway. The verdicts are kept on disk.
 */
export class SelfCheck {
  /** For each check that has been made, its fault or ''. */
  private readonly verdicts = new Map<string, string>();
  private readonly checking = new SharedWork<string, void>();

  constructor(
    private readonly device: Device & { readonly context: DeviceContext },
    private readonly disk: DiskCache,
  ) {}

  /** Throws `NO_GPU` if generated kernels are wrong, since nothing runs without them. */
  *open(): Coroutine<void> {
    yield* this.make(['generated kernels', 'float32']);
  }

  /** Makes the checks that a program needs. One whose sizes are symbolic is `general`. */
  *before({ steps, policy }: Pick<Program, 'steps' | 'policy'>, general: boolean): Coroutine<void> {
    const checks = new Map<string, Check>();
    for (const { body } of steps) {
      const { op, inputs, dtype: result } = leadingNodeOf(body);
      if (op.kind === 'conv' && bytesPer(body.nodes[inputs[0]].dtype) === 1) checks.set(OF_BYTES[0], OF_BYTES);
      const parts = this.partsFor(op.kind, !general && policy.cudnn);
      const dtype = parts.length === 0 || op.kind.startsWith('atten') ? result : body.nodes[inputs[0]].dtype;
      for (const part of DTYPES.includes(dtype) ? parts : []) checks.set(`${part} ${dtype}`, [part, dtype]);
    }
    const missing = [...checks.values()].filter((check) => !this.verdicts.has(this.keyFor(check)));
    yield* together(missing.map((check) => this.make(check)));
  }

  /** Makes every check, and gives the parts that pass. */
  *all(): Coroutine<Part[]> {
    const { gpu } = this.device.context;
    const kinds = ['conv', ...this.device.target.fused] as const;
    const parts = new Set(kinds.flatMap((kind) => [true, false].flatMap((cudnn) => this.partsFor(kind, cudnn))));
    const dtypes = DTYPES.filter((dtype) => dtype !== 'bfloat16' || gpu.info.bf16);
    const checks = [...[...parts].flatMap((part) => dtypes.map((dtype): Check => [part, dtype])), OF_BYTES];
    yield* together(checks.map((check) => this.make(check)));
    return ['generated kernels', ...[...parts, OF_BYTES[0]].filter((part) => !gpu.leftOut.has(part))];
  }

  /** Those that a step may get as its first guess. The tuner checks any others itself. */
  private partsFor(kind: string, cudnn: boolean): Part[] {
    const { gpu } = this.device.context;
    if (kind.startsWith('atten')) return ['fused attention'];
    if (kind === 'matmul') return ['cuBLASLt'];
    if (!['conv', 'convData', 'convFilter'].includes(kind)) return [];
    if (cudnn && usesCudnn(gpu)) return ['cuBLASLt', 'cuDNN'];
    return hasTiledKernel(gpu) ? ['cuBLASLt', 'tiled convolution'] : ['cuBLASLt'];
  }

  private keyFor([part, dtype]: Check): string {
    const { info, versions } = this.device.context.gpu;
    return keyOf([part, dtype, info.name, { ...versions, cudnn: part === 'cuDNN' && versions.cudnn }]);
  }

  private *make(check: Check): Coroutine<void> {
    const key = this.keyFor(check);
    if (!this.verdicts.has(key)) yield* this.checking.obtain(key, () => this.judge(check, key));
  }

  private *judge([part, dtype]: Check, key: string): Coroutine<void> {
    const { gpu } = this.device.context;
    if (gpu.leftOut.has(part)) return;
    const diskKey = [key, driverRelease(), PRELUDE].join('\n');
    let fault = (yield* this.disk.read(diskKey))?.toString();
    try {
      if (fault === undefined) {
        fault = yield* faultIn(this.device, CASES[part], dtype);
        // A part that another check has just left out was not what ran.
        if (!gpu.leftOut.has(part)) yield* this.disk.write(diskKey, Buffer.from(fault));
      }
    } catch (error) {
      // The next program tries again.
      if (isOutOfMemory(error)) return;
      if (!(error instanceof SinterError) || error.code !== 'DEVICE') throw error;
      // It may not fail in the next process, so it is not kept.
      fault = messageOf(error);
    }
    if (fault) this.leaveOut(part, fault);
    this.verdicts.set(key, fault);
  }

  private leaveOut(part: Part, fault: string): void {
    const { gpu } = this.device.context;
    const message = `The self-check of ${part} failed on ${this.device.description}: ${fault}. ${CASES[part].otherwise} ${CURE}`;
    if (part === 'generated kernels') throw new SinterError('NO_GPU', message);
    gpu.leftOut.add(part);
    warnOnce(gpu, 'SINTER_SELF_CHECK', message, part);
  }
}
