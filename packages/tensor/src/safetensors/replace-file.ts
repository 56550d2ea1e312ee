import { open, rename, rm, stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { clearAbandoned, draftIn, linkTargetOf, writeDraft } from '@sinter/runtime';

/** Some file systems cannot flush a folder, and the file is in place by now in any case. */
async function flushFolder(path: string): Promise<void> {
  const folder = await open(path).catch(() => undefined);
  await folder?.sync().catch(() => {});
  await folder?.close();
}

/**
 * Writes a file beside `path` and renames it, so that whatever fails, `path` holds the old contents or all the new
 * ones. A link is followed, a file that is replaced passes on its permissions, and the drafts of killed saves go.
 */
export async function replaceFile(path: string, contents: AsyncIterable<Uint8Array>): Promise<void> {
  const target = await linkTargetOf(path);
  const old = await stat(target).catch(() => undefined);
  if (old && !old.isFile()) throw new Error(old.isDirectory() ? 'it is a folder' : 'it is not a regular file');
  await clearAbandoned(dirname(target));
  const draft = draftIn(dirname(target));
  try {
    await writeDraft(draft, contents, old);
    await rename(draft, target);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => {});
    throw error;
  }
  await flushFolder(dirname(target));
}
