import { rmSync } from 'node:fs';
import { cachesIn } from '@sinter/cuda';
import { settings } from '@sinter/runtime';
import { megabytes, type Outcome, outcomeOf, table } from './outcome.js';

/** Only the cache's own entries are removed, since `cacheDir` may be a folder that holds other things. */
export function cache({ clear = false }: { clear?: boolean }): Outcome {
  const folder = settings().cacheDir;
  const parts = Object.entries(cachesIn(folder)).map(([name, part]) => {
    const entries = part.entries();
    if (clear) for (const { path } of entries) rmSync(path, { force: true });
    return { name, entries: entries.length, bytes: entries.reduce((sum, { bytes }) => sum + bytes, 0) };
  });
  const rows = parts.map(({ name, entries, bytes }) => [`  ${name}`, `${entries} entries`, megabytes(bytes)]);
  return outcomeOf({ ok: true, folder, cleared: clear, parts }, [
    clear ? `Removed from ${folder}:` : folder,
    ...table(rows),
  ]);
}
