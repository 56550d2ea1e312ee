import { createHash, randomUUID } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '@sinter/core';

const DIGEST_BYTES = 32;
const ENTRY_NAME = /^[0-9a-f]{64}/;

const digestOf = (data: string | Uint8Array): Buffer => createHash('sha256').update(data).digest();

/**
 * Files by key, which any number of processes may share. Each starts with a digest of its contents, so a damaged one
 * counts as missing. A cache that cannot be written costs time, and one warning.
 */
export class DiskCache {
  private writes = 0;
  private warned = false;

  constructor(
    private readonly folder: string,
    private readonly mostEntries = 8192,
  ) {}

  read(key: string): Buffer | undefined {
    try {
      const file = readFileSync(this.pathOf(key));
      const contents = file.subarray(DIGEST_BYTES);
      return digestOf(contents).equals(file.subarray(0, DIGEST_BYTES)) ? contents : undefined;
    } catch {
      return undefined;
    }
  }

  write(key: string, contents: Uint8Array): void {
    const path = this.pathOf(key);
    const draft = `${path}.${randomUUID()}`;
    try {
      mkdirSync(this.folder, { recursive: true });
      writeFileSync(draft, Buffer.concat([digestOf(contents), contents]));
      renameSync(draft, path);
      if (this.writes++ % Math.ceil(this.mostEntries / 8) === 0) this.prune();
    } catch (error) {
      if (this.warned) return;
      this.warned = true;
      const cure = 'Each process will compile and tune afresh; set SINTER_CACHE_DIR to a folder that can be written.';
      process.emitWarning(`Sinter cannot write its cache (${messageOf(error)}). ${cure}`, { code: 'SINTER_NO_CACHE' });
    }
  }

  private pathOf(key: string): string {
    return join(this.folder, digestOf(key).toString('hex'));
  }

  /** Removes the oldest entries beyond the limit, drafts that a crash left behind included. */
  private prune(): void {
    const names = readdirSync(this.folder).filter((name) => ENTRY_NAME.test(name));
    if (names.length <= this.mostEntries) return;
    const dated = names.map((name) => {
      const path = join(this.folder, name);
      return { path, time: statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0 };
    });
    for (const { path } of dated.sort((a, b) => b.time - a.time).slice(this.mostEntries)) rmSync(path, { force: true });
  }
}
