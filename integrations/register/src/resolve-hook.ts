// On releases without `registerHooks` this runs on Node's loader thread, which must not open the GPU.

import { manifestOf } from '@sinter/runtime/packages';

export const TFJS_NODE = ['@tensorflow/tfjs-node', '@tensorflow/tfjs-node-gpu'];

/** Sends an `import` of a tfjs-node that is not installed to its replacement. It serves as a hook of either kind. */
export function resolve<Context extends { parentURL?: string; conditions: Iterable<string> }, Resolved>(
  specifier: string,
  context: Context,
  next: (specifier: string, context: Context) => Resolved,
): Resolved {
  const { parentURL, conditions } = context;
  const isAbsent =
    TFJS_NODE.includes(specifier) &&
    [...conditions].includes('import') &&
    parentURL?.startsWith('file:') &&
    !manifestOf(specifier, parentURL);
  return next(isAbsent ? new URL('./absent/index.js', import.meta.url).href : specifier, context);
}
