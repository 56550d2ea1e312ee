import type { Runtime } from '@sinter/runtime';
import { engine, OP_SCOPE_SUFFIX } from '@tensorflow/tfjs-core';

type Engine = ReturnType<typeof engine>;

let depth = 0;
let runtime: Runtime | undefined;

export const insideTidy = (): boolean => depth > 0;

/** tfjs tidies within its own ops, custom gradients and the forward half of a gradient. None of those ends a step. */
function isMidStep({ state }: Engine): boolean {
  if (depth > 0 || state.kernelDepth > 0 || state.gradientDepth > 0) return true;
  return state.scopeStack.some(({ name }) => name.endsWith(OP_SCOPE_SUFFIX));
}

/**
 * Sends the pending work of `target` whenever the outermost `tidy` ends, after its disposals. tfjs tells a backend
 * nothing of scopes, so this wraps the engine's method, once.
 */
export function sendAfterTidy(target: Runtime): void {
  const isWrapped = runtime !== undefined;
  runtime = target;
  if (isWrapped) return;
  const host = engine();
  const tidy = host.tidy.bind(host);
  host.tidy = (nameOrWork, work) => {
    depth++;
    try {
      return tidy(nameOrWork, work);
    } finally {
      depth--;
      if (isMidStep(host)) runtime?.pause();
      else runtime?.flush();
    }
  };
}
