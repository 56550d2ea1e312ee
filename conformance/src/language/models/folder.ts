// Writes models as transformers.js expects to find them.

import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CACHE } from '../../paths.js';
import { type Decoder, FORMS, MAX_POSITIONS } from './architectures.js';
import { DecoderGraph } from './decoder-graph.js';
import { writeFusedDecoder } from './fused-decoder.js';
import { writePlainDecoder } from './plain-decoder.js';
import type { Chunks, Weights } from './weights.js';

/** By their paths within the folder. */
export type Files = Readonly<Record<string, string | Uint8Array | Chunks>>;

/** What `SIZES_FILE` holds, in bytes. */
export interface Sizes {
  readonly fileBytes: number;
  readonly matrixBytes: number;
}

const SIZES_FILE = 'sizes.json';

export const sizesIn = (folder: string): Sizes => JSON.parse(readFileSync(join(folder, SIZES_FILE), 'utf8'));

export const modelIn = (folder: string, { form }: Decoder): string => join(folder, 'onnx', FORMS[form].file);

export function decoderFiles(decoder: Decoder, weights: Weights): Files {
  const graph = new DecoderGraph(decoder, weights);
  (decoder.design === 'plain' ? writePlainDecoder : writeFusedDecoder)(graph);
  const { architecture, design, form } = decoder;
  const config = {
    model_type: design === 'qwen3' ? 'qwen3' : 'llama',
    vocab_size: architecture.vocabulary,
    hidden_size: architecture.width,
    num_hidden_layers: architecture.layers,
    num_attention_heads: architecture.heads,
    num_key_value_heads: architecture.kvHeads,
    head_dim: architecture.headDim,
    max_position_embeddings: MAX_POSITIONS,
    'transformers.js_config': { use_external_data_format: true },
  };
  const { fileBytes, matrixBytes } = graph;
  return {
    'config.json': JSON.stringify(config),
    'generation_config.json': '{}',
    [SIZES_FILE]: JSON.stringify({ fileBytes, matrixBytes }),
    [`onnx/${FORMS[form].file}`]: graph.encode(),
    [`onnx/${graph.dataFile}`]: graph.chunks,
  };
}

async function writeFolder(folder: string, files: Files): Promise<void> {
  const partial = `${folder}.${process.pid}.partial`;
  try {
    for (const [name, contents] of Object.entries(files)) {
      await mkdir(dirname(join(partial, name)), { recursive: true });
      await writeFile(join(partial, name), contents);
    }
    if (!existsSync(folder)) await rename(partial, folder);
  } finally {
    await rm(partial, { recursive: true, force: true });
  }
}

/** It changes with the code that writes the models. */
function version(): string {
  const [here, hash] = [fileURLToPath(new URL('.', import.meta.url)), createHash('sha256')];
  for (const file of readdirSync(here).sort()) hash.update(readFileSync(join(here, file)));
  return hash.digest('hex').slice(0, 12);
}

const begun = new Map<string, Promise<void>>();

/** A folder of the cache, which is written if it is not there. */
export async function keptFolder(name: string, files: () => Files | Promise<Files>): Promise<string> {
  const folder = join(CACHE, 'language', `${version()}-${name}`);
  const write = async (): Promise<void> => writeFolder(folder, await files());
  if (!begun.has(folder) && !existsSync(folder)) begun.set(folder, write());
  await begun.get(folder);
  return folder;
}
