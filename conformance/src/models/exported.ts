// Models that exports.py exports from PyTorch, on this machine.

import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, renameSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { pythonCommand } from '../baselines/peers.js';
import { Unavailable } from '../command.js';
import { CACHE, PACKAGE } from '../paths.js';

export type ExportName = 'bert' | 'vit' | 'unet3d' | 'lstm' | 'gpt2' | 'segmentation' | `seeded_${string}`;

export interface Export {
  /** Laid out as transformers.js expects. */
  readonly folder: string;
  readonly model: string;
}

const SCRIPTS = ['exports.py', 'quantization.py', 'torch_models.py', 'works.py'].map((file) =>
  join(PACKAGE, 'python', file),
);
const MISSING_PACKAGE = 3;
const PATIENCE_MILLISECONDS = 600_000;

async function runExporter(name: ExportName, tiny: boolean, folder: string): Promise<void> {
  const python = pythonCommand();
  const partial = `${folder}.${process.pid}.partial`;
  try {
    const options = { timeout: PATIENCE_MILLISECONDS, maxBuffer: 2 ** 26 };
    await promisify(execFile)(python, [SCRIPTS[0], name, partial, ...(tiny ? ['tiny'] : [])], options);
    if (!existsSync(folder)) renameSync(partial, folder);
  } catch (error) {
    const { code, stderr } = error as { code?: number | string; stderr?: string };
    const lines = (stderr || String(error)).trim().split('\n');
    if (code === 'ENOENT' || code === MISSING_PACKAGE) throw new Unavailable(`Cannot export ${name}: ${lines.at(-1)}`);
    throw new Error(`${python} failed to export ${name}:\n${lines.slice(-25).join('\n')}`);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
}

const begun = new Map<string, Promise<void>>();

/** Each is exported once, by a process of its own, and kept until the scripts change. */
export async function exported(name: ExportName, tiny: boolean): Promise<Export> {
  const hash = createHash('sha256');
  for (const script of SCRIPTS) hash.update(readFileSync(script));
  const folder = join(CACHE, 'exports', `${hash.digest('hex').slice(0, 12)}-${name}${tiny ? '-tiny' : ''}`);
  if (!begun.has(folder) && !existsSync(folder)) begun.set(folder, runExporter(name, tiny, folder));
  await begun.get(folder);
  return { folder, model: join(folder, 'onnx/model.onnx') };
}
