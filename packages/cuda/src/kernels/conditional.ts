import { DEPENDENT_LAUNCH, type Kernel } from './writer.js';

/** How many bytes of flags a conditional kernel looks at. */
export const FLAGS = 64;

/**
 * The kernel, made to do nothing unless one of the flags that its new operand `flags` starts with is set. If it uses that
 * operand itself, it gets what follows the flags.
 */
export function conditionalKernel(kernel: Kernel, flags: number): Kernel {
  const own = kernel.operands.indexOf(flags);
  // The flags come from the kernel before, so a later wait is not soon enough.
  const body = `${kernel.body.includes(DEPENDENT_LAUNCH) ? DEPENDENT_LAUNCH : ''}
  u32 flagged = 0;
  for (int i = 0; i < ${FLAGS / 4}; ++i) flagged |= resolve<u32>(flags)[i];
  if (!flagged) return;
${own < 0 ? '' : `  a${own} = (u64)(resolve<u8>(a${own}) + ${FLAGS});`}
${kernel.body}`;
  const source = kernel.source.replace(' run(', ' run(u64 flags, ').replace(kernel.body, () => body);
  return { ...kernel, source, body, operands: [flags, ...kernel.operands] };
}
