import { type Coroutine, SinterError } from '@sinter/core';
import type { CudaAddon } from '@sinter/native';
import { type Capabilities, targetOf } from '../discovery/capabilities.js';
import { resultOf } from '../jobs.js';
import { type Kernel, PRELUDE } from '../kernels/index.js';
import type { DiskCache } from './disk-cache.js';

/** From this release NVRTC can leave out built-in headers that no generated kernel needs, and starts on each sooner. */
const MINIMAL_FROM = 12040;

/** `target` is such as `sm_90` for machine code, or `compute_90` for PTX. */
export const compileOptions = (target: string, isMinimal = false): string[] => [
  `--gpu-architecture=${target}`,
  '--std=c++17',
  '--disable-warnings',
  // Without this a generic lambda counts as the host's.
  '--device-as-default-execution-space',
  ...(isMinimal ? ['--minimal'] : []),
];

/** Compiled kernels, from disk or from NVRTC. It needs no context, so it can work while one is being opened. */
export class Binaries {
  private readonly target: string;

  constructor(
    private readonly addon: CudaAddon,
    info: Capabilities,
    private readonly nvrtc: number,
    private readonly disk: DiskCache,
  ) {
    this.target = targetOf(info, addon.compilerArchitectures());
  }

  *of({ source, errorIn }: Kernel): Coroutine<Uint8Array> {
    const { addon, disk, nvrtc } = this;
    const isUsers = errorIn !== undefined;
    const options = compileOptions(this.target, nvrtc >= MINIMAL_FROM && !isUsers);
    const key = [nvrtc, ...options, PRELUDE, source].join('\n');
    const kept = yield* disk.read(key);
    if (kept) return kept;
    const compiled = yield* resultOf(addon, addon.compile(PRELUDE + source, options));
    if (typeof compiled === 'string')
      throw errorIn?.(compiled) ?? new SinterError('DEVICE', `a generated kernel does not compile: ${compiled}`);
    yield* disk.write(key, compiled);
    return compiled;
  }
}
