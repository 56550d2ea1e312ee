import { randomUUID } from 'node:crypto';
import { open, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';

/** Some file systems cannot flush a folder, and the file is in place by now in any case. */
async function flushFolder(path: string): Promise<void> {
  const folder = await open(path).catch(() => undefined);
  await folder?.sync().catch(() => {});
  await folder?.close();
}

/**
 * Writes a file beside `path` and renames it, so that whatever fails, `path` holds the old contents or all the new
 * ones. A link is followed, and a file that is replaced passes on its permissions.
 */
export async function replaceFile(path: string, contents: AsyncIterable<Uint8Array>): Promise<void> {
  const target = await realpath(path).catch(() => path);
  const old = await stat(target).catch(() => undefined);
  if (old && !old.isFile()) throw new Error(old.isDirectory() ? 'it is a folder' : 'it is not a regular file');
  const draft = join(dirname(target), `.sinter-${randomUUID()}.tmp`);
  try {
    await writeFile(draft, contents, { flag: 'wx', mode: old?.mode, flush: true });
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw error;
  }
  await flushFolder(dirname(target));
}
