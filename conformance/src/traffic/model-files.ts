import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { GraphName } from '../assets/graphs.js';
import type { Context } from '../cases/case.js';
import { chain, concatenation } from './long-graphs.js';
import { TINY_GRAPHS } from './tiny-graphs.js';

export type ModelName = GraphName | 'chain' | 'concat';

async function bytesOf(name: ModelName, { onGpu, traffic, workloads }: Context): Promise<Uint8Array> {
  if (name === 'chain') return chain(!onGpu);
  if (name === 'concat') return concatenation(!onGpu);
  return onGpu || traffic?.realGraphs ? workloads.assets.graph(name) : TINY_GRAPHS[name]();
}

async function write(name: ModelName, context: Context): Promise<string> {
  const bytes = await bytesOf(name, context);
  const folder = mkdtempSync(join(tmpdir(), 'sinter-model-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  const path = join(folder, `${name}.onnx`);
  writeFileSync(path, bytes);
  return path;
}

const written = new Map<ModelName, Promise<string>>();

/** The path of the file that every provider is given. It lasts as long as this process. */
export function modelFile(name: ModelName, context: Context): Promise<string> {
  const path = written.get(name) ?? write(name, context);
  written.set(name, path);
  return path;
}
