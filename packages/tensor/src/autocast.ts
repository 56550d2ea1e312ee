import { invalid } from '@sinter/core';
import { checkSynchronous } from './scope.js';
import { Mode } from './trace.js';

const DTYPES = { bf16: 'bfloat16', fp16: 'float16', off: undefined } as const;

const mode = new Mode<'bfloat16' | 'float16' | undefined>(undefined);

/** The dtype that contractions take under the innermost `autocast`, if there is one. */
export const autocastDtype = (): 'bfloat16' | 'float16' | undefined => mode.get();

/**
 * Calls `work` in mixed precision: matmuls, convolutions and attention cast float32 operands to 16 bits and
 * give 16-bit results, while parameters, their gradients and losses stay float32. `'off'` undoes an outer call.
 * Training in `'fp16'` needs an `optim.LossScaler`.
 *
 * @example
 * const loss = sn.autocast('bf16', () => sn.crossEntropy(model.forward(x), labels));
 */
export function autocast<Result>(precision: 'bf16' | 'fp16' | 'off', work: () => Result): Result {
  if (!Object.hasOwn(DTYPES, precision)) invalid('autocast', `it takes 'bf16', 'fp16' or 'off', not '${precision}'`);
  checkSynchronous('autocast', work);
  const outer = mode.get();
  mode.set(DTYPES[precision]);
  try {
    return work();
  } finally {
    mode.set(outer);
  }
}
