import { join } from 'node:path';
import { complete, together } from '@sinter/core';
import { cudaAddon } from '@sinter/native';
import { compileOptions } from '../caches/binaries.js';
import { openNvrtc } from '../discovery/libraries.js';
import { resultOf } from '../jobs.js';
import { TOOLS } from './host-compiler.js';

export const NVRTC = join(TOOLS, 'nvrtc/lib/libnvrtc.so.13');

/** Compiles side by side with the real NVRTC. Each result is machine code, or the compiler's complaint. */
export function compileWithNvrtc(sources, architecture) {
  const addon = cudaAddon();
  complete(openNvrtc(addon, NVRTC, 13));
  const jobs = sources.map((source) =>
    addon.compile(source, compileOptions(typeof architecture === 'number' ? `sm_${architecture}` : architecture, true)),
  );
  return complete(together(jobs.map((job) => resultOf(addon, job))));
}
