// A save writes a draft beside its file, and renames it. A draft's name says who writes it, so that a later save can
// tell one whose writer was killed from one that is still being written.

import { createHash, randomBytes } from 'node:crypto';
import { readlinkSync, type Stats } from 'node:fs';
import { lstat, open, readdir, rm, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';

/** Another machine's process cannot be asked after, so its draft is abandoned once it has lain this long. */
const MAX_IDLE_MS = 3_600_000;

/** File systems round their times, FAT to two seconds. */
const TIME_SLACK_MS = 2000;

const TAG = /^([0-9a-f]{8})-(\d+)-[0-9a-f]{12}$/;

/** The tag in a draft's name. */
const DRAFT = /^\.sinter-([0-9a-f-]+)\.tmp$/;

function pidNamespace(): string {
  try {
    return readlinkSync('/proc/self/ns/pid');
  } catch {
    return '';
  }
}

/** Equal for the processes that know each other by their ids. */
const machineId = (): string =>
  createHash('sha256').update(`${hostname()} ${pidNamespace()}`).digest('hex').slice(0, 8);

/** A unique part for a file's name, which names this process. */
export const writerTag = (): string => `${machineId()}-${process.pid}-${randomBytes(6).toString('hex')}`;

export const draftIn = (folder: string): string => join(folder, `.sinter-${writerTag()}.tmp`);

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}

function isAbandoned(tag: string, { mtimeMs }: Stats): boolean {
  const [, machine, pid] = TAG.exec(tag) ?? [];
  const idle = Date.now() - mtimeMs;
  if (machine !== machineId()) return idle > MAX_IDLE_MS;
  // A restarted container gives its process the same id again.
  return Number(pid) === process.pid ? idle > 1000 * process.uptime() + TIME_SLACK_MS : !isRunning(Number(pid));
}

/** Removes what killed saves left in a folder, as far as it can. The first group of `names` is a file's tag. */
export async function clearAbandoned(folder: string, names = DRAFT): Promise<void> {
  async function clear(name: string): Promise<void> {
    const [path, tag] = [join(folder, name), names.exec(name)?.[1]];
    if (tag !== undefined && isAbandoned(tag, await lstat(path))) await rm(path);
  }
  await Promise.allSettled((await readdir(folder).catch(() => [])).map(clear));
}

/** Writes and flushes a new file, with the permissions of the one that it will replace, and if allowed its owner. */
export async function writeDraft(
  path: string,
  contents: Iterable<string | Uint8Array> | AsyncIterable<Uint8Array>,
  replaced: Stats | undefined,
): Promise<void> {
  const file = await open(path, 'wx', replaced && replaced.mode & 0o777);
  try {
    if (replaced) {
      // Only root may give a file away, and some file systems have neither owners nor modes.
      await file
        .chown(replaced.uid, replaced.gid)
        .catch(() => file.chown(-1, replaced.gid))
        .catch(() => {});
      await file.chmod(replaced.mode & 0o777).catch(() => {});
    }
    await writeFile(file, contents);
    await file.sync();
  } finally {
    await file.close();
  }
}
