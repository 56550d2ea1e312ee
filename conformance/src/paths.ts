import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The conformance package's folder. */
export const PACKAGE = fileURLToPath(new URL('..', import.meta.url));

export const CACHE = join(PACKAGE, '../.cache/conformance');

/** npm runs a script in the project's root, and keeps the folder that the user was in as INIT_CWD. */
export const userPath = (path: string): string => resolve(process.env.INIT_CWD ?? '', path);

/** Writes a file whole or not at all. */
export function writeAtomically(path: string, data: Uint8Array | string): void {
  mkdirSync(dirname(path), { recursive: true });
  const partial = `${path}.${process.pid}.partial`;
  try {
    writeFileSync(partial, data);
    renameSync(partial, path);
  } finally {
    rmSync(partial, { force: true });
  }
}
