import type { Gpu } from './gpu.js';

/** By the addon, which copies of a `Gpu` share. */
const given = new WeakMap<object, Set<string>>();

/** Warns, unless this GPU has already warned of `subject` with that code. */
export function warnOnce({ addon }: Pick<Gpu, 'addon'>, code: string, warning: string, subject = ''): void {
  const known = given.get(addon) ?? new Set();
  given.set(addon, known);
  if (known.size < known.add(`${code} ${subject}`).size) process.emitWarning(warning, { code });
}
