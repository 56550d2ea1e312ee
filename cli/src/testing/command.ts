import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';

const BIN = fileURLToPath(new URL('../../bin/sinter.js', import.meta.url));

const root = mkdtempSync(join(tmpdir(), 'sinter-cli-'));
afterAll(() => rmSync(root, { recursive: true, force: true }));

export const emptyFolder = () => mkdtempSync(join(root, 'folder-'));

/** Starts the built command. A variable that is undefined is unset. */
export function start(args, variables = {}) {
  const env = { ...process.env, SINTER_CACHE_DIR: join(root, 'cache'), ...variables };
  const child = spawn(process.execPath, [BIN, ...args], { cwd: root, env });
  const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const result = ended.then(([stdout, stderr, [status]]) => ({
    status,
    stdout,
    stderr,
    json: args.includes('--json') ? JSON.parse(stdout) : undefined,
  }));
  return { child, result };
}

export const sinter = (args, variables) => start(args, variables).result;
