import type { Gpu } from './gpu.js';

type Owner = Pick<Gpu, 'addon'>;

/** By the addon, which copies of a `Gpu` share. */
const given = new WeakMap<object, Map<string, string>>();

/** Warns, unless this GPU has already warned of `subject` with that code. */
export function warnOnce({ addon }: Owner, code: string, warning: string, subject = ''): void {
  const known = given.get(addon) ?? new Map<string, string>();
  if (known.has(`${code} ${subject}`)) return;
  given.set(addon, known.set(`${code} ${subject}`, warning));
  process.emitWarning(warning, { code });
}

export const warningsOf = ({ addon }: Owner): string[] => [...(given.get(addon)?.values() ?? [])];
