import { dim } from '@sinter/core';
import type { Kernel } from './writer.js';

/** An argument from this number on is no size, but this plus the address where the size is kept. */
export const SIZE_IN_MEMORY = 2 ** 52;

const DECLARATION = /^( {2}const i\d\d s\d+ = )(n\d+);$/gm;

/** The kernel, made to take the address of any of its sizes in that size's place. A CUDA graph can then follow them. */
export function withSizesInMemory(kernel: Kernel): Kernel {
  if (dim.areNumbers(kernel.sizes)) return kernel;
  const lookingUp = (code: string): string =>
    code.replace(DECLARATION, `$1$2 < ${SIZE_IN_MEMORY}ll ? $2 : *resolve<i64>($2 - ${SIZE_IN_MEMORY}ll);`);
  return { ...kernel, source: lookingUp(kernel.source), body: lookingUp(kernel.body) };
}
