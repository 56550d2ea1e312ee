import { createHash, randomUUID } from 'node:crypto';
import {
  lstatSync,
  mkdirSync,
  opendirSync,
  readFileSync,
  renameSync,
  rmSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { type Coroutine, complete, messageOf } from '@sinter/core';

const DIGEST_BYTES = 32;
const ENTRY_NAME = /^[0-9a-f]{64}(\.[0-9a-f-]{36})?$/;

export interface CacheEntry {
  readonly path: string;
  readonly bytes: number;
  /** When it was last read or written, in milliseconds since 1970. */
  readonly usedAt: number;
}

const digestOf = (key: string, contents: Uint8Array = new Uint8Array()): Buffer =>
  createHash('sha256').update(key).update(contents).digest();

export type DiskCaches = Record<'kernels' | 'tuning' | 'checks', DiskCache>;

/** For what may fail without harm, as in a folder that is read-only or that another process is pruning. */
function attempt<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * Files by key, which any number of processes may share. Each starts with a digest of its key and its contents, so a
 * damaged or misplaced one counts as missing. A cache that cannot be written costs time, and one warning.
 * Reading, writing and pruning pause at every file.
 */
export class DiskCache {
  private writes = 0;

  constructor(
    private readonly folder: string,
    private readonly maxEntries = 8192,
    private readonly maxBytes = 512 << 20,
    private readonly trouble = { warned: false },
  ) {}

  *read(key: string): Coroutine<Buffer | undefined> {
    yield;
    const path = this.pathOf(key);
    const stats = attempt(() => lstatSync(path, { throwIfNoEntry: false }));
    const file = stats?.isFile() && stats.size <= this.maxBytes ? attempt(() => readFileSync(path)) : undefined;
    const contents = file?.subarray(DIGEST_BYTES);
    if (!file || !digestOf(key, contents).equals(file.subarray(0, DIGEST_BYTES))) return undefined;
    attempt(() => utimesSync(path, new Date(), new Date()));
    return contents;
  }

  *write(key: string, contents: Uint8Array): Coroutine<void> {
    yield;
    const path = this.pathOf(key);
    const draft = `${path}.${randomUUID()}`;
    try {
      mkdirSync(this.folder, { recursive: true });
      writeFileSync(draft, Buffer.concat([digestOf(key, contents), contents]));
      renameSync(draft, path);
    } catch (error) {
      attempt(() => rmSync(draft));
      this.warn(error);
      return;
    }
    if (this.writes++ % Math.ceil(this.maxEntries / 8) === 0) yield* this.prune();
  }

  /** Its own files, with any drafts that a crash left behind. */
  entries(): CacheEntry[] {
    return complete(this.list());
  }

  private *list(): Coroutine<CacheEntry[]> {
    const entries: CacheEntry[] = [];
    const folder = attempt(() => opendirSync(this.folder));
    try {
      for (;;) {
        const name = attempt(() => folder?.readSync()?.name);
        if (name === undefined) return entries;
        const path = join(this.folder, name);
        const stats = ENTRY_NAME.test(name) ? attempt(() => lstatSync(path)) : undefined;
        if (stats?.isFile()) entries.push({ path, bytes: stats.size, usedAt: stats.mtimeMs });
        yield;
      }
    } finally {
      attempt(() => folder?.closeSync());
    }
  }

  private pathOf(key: string): string {
    return join(this.folder, digestOf(key).toString('hex'));
  }

  private warn(error: unknown): void {
    if (this.trouble.warned) return;
    this.trouble.warned = true;
    const cure = 'Each process will compile and tune afresh; set SINTER_CACHE_DIR to a folder that can be written.';
    process.emitWarning(`Sinter cannot write its cache (${messageOf(error)}). ${cure}`, { code: 'SINTER_NO_CACHE' });
  }

  /** Removes, beyond the limits, the entries that were used longest ago. */
  private *prune(): Coroutine<void> {
    const newestFirst = (yield* this.list()).sort((a, b) => b.usedAt - a.usedAt);
    let total = 0;
    for (const [rank, { path, bytes }] of newestFirst.entries()) {
      total += bytes;
      if (rank >= this.maxEntries || total > this.maxBytes) attempt(() => rmSync(path));
      yield;
    }
  }
}

/** The caches under `cacheDir`. They give one warning between them. */
export function cachesIn(cacheDir: string): DiskCaches {
  const trouble = { warned: false };
  const cache = (name: string): DiskCache => new DiskCache(join(cacheDir, name), undefined, undefined, trouble);
  return { kernels: cache('kernels'), tuning: cache('tuning'), checks: cache('checks') };
}
