import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

const SCHEME = 'file://';

export const isFileUrl = (url: unknown): url is string => typeof url === 'string' && url.startsWith(SCHEME);

/** The path that `url` encodes, if it is spelled exactly as `pathToFileURL` would spell that path. */
function decoded(url: string): string | undefined {
  try {
    const path = fileURLToPath(url);
    return pathToFileURL(path).href === url ? path : undefined;
  } catch {
    return undefined;
  }
}

/**
 * tfjs-node takes all that follows `file://` as a path, so `file://./my model` works and `pathToFileURL`'s `%20` does
 * not. Both work here. Where a name with a percent sign exists as written, it is the one that is meant.
 */
export function pathOfUrl(url: string): string {
  const written = url.slice(SCHEME.length);
  const lastNameWithPercent = /^.*%[^/]*/s.exec(written)?.[0];
  if (lastNameWithPercent === undefined || existsSync(lastNameWithPercent)) return resolve(written);
  return resolve(decoded(url) ?? written);
}
