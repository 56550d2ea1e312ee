import { readlink, realpath } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';

/** Where a write to `path` lands: links are followed, even to a file that is not there yet. */
export async function linkTargetOf(path: string): Promise<string> {
  try {
    return await realpath(path);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
  }
  const next = await readlink(path).catch(() => undefined);
  if (next === undefined) return join(await linkTargetOf(dirname(path)), basename(path));
  // Not `join`, which would cancel a `..` against a folder that is itself a link.
  return linkTargetOf(isAbsolute(next) ? next : dirname(path) + sep + next);
}

/**
 * The path from `folder` to a file that a model names, or nothing if that leaves the folder: a downloaded model must not
 * be able to name any file on the machine. A leading slash means the folder. Links in it are the user's, and may lead out.
 */
export function pathWithin(folder: string, name: string): string | undefined {
  const inside = relative(folder, join(folder, name.replaceAll('\\', '/')));
  return inside.split(sep)[0] === '..' || isAbsolute(inside) ? undefined : inside;
}
