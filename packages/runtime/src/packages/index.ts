// An entry of its own, since Node's loader thread needs it and nothing else of Sinter.

import { existsSync, realpathSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

/**
 * The manifest of the package that a module at `origin` would get for `name`. A package need not export its manifest,
 * so this looks where Node would.
 */
export function manifestOf(name: string, origin: string): string | undefined {
  const folders = createRequire(origin).resolve.paths(name) ?? [];
  const found = folders.map((folder) => join(folder, name, 'package.json')).find(existsSync);
  return found && realpathSync(found);
}

export const versionIn = (manifest: string): string => createRequire(manifest)(manifest).version;
