// all-MiniLM-L6-v2, a sentence embedder, as transformers.js loads it. Apache-2.0.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadTransformers } from '../frontends/transformers.js';
import { writeAtomically } from '../paths.js';
import { fromHub } from './download.js';

const PINS = {
  'config.json': [650, '7135149f7cffa1a573466c6e4d8423ed73b62fd2332c575bf738a0d033f70df7'],
  'tokenizer.json': [711_661, 'da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0'],
  'tokenizer_config.json': [366, '9261e7d79b44c8195c1cada2b453e55b00aeb81e907a6664974b4d7776172ab3'],
  'onnx/model.onnx': [90_387_606, '759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e'],
  'onnx/model_quantized.onnx': [22_972_370, 'afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1'],
} as const;

export type MiniLmFile = keyof typeof PINS;

export const MINILM_TEXT_FILES = ['config.json', 'tokenizer.json', 'tokenizer_config.json'] as const;

/** Their lengths differ, so that one is padded. */
export const SENTENCES = ['The kettle is boiling.', 'Rain again'];

/** The tokens of `SENTENCES` under each input's name, a row for each sentence. */
export type Tokens = Readonly<Record<string, readonly (readonly number[])[]>>;

const downloads = new Map<MiniLmFile, Promise<Uint8Array>>();

export function downloadMiniLm(file: MiniLmFile): Promise<Uint8Array> {
  const [bytes, sha256] = PINS[file];
  const revision = '751bff37182d3f1213fa05d7196b954e230abad9';
  const result =
    downloads.get(file) ?? fromHub({ repository: 'Xenova/all-MiniLM-L6-v2', revision, file, bytes, sha256 });
  downloads.set(file, result);
  return result;
}

/** Calls `use` with a scratch folder that holds `files` as the hub lays them out. */
export async function withModelFolder<Result>(
  files: readonly MiniLmFile[],
  read: (file: MiniLmFile) => Promise<Uint8Array>,
  use: (folder: string) => Promise<Result>,
): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'sinter-minilm-'));
  try {
    for (const file of files) writeAtomically(join(folder, file), await read(file));
    return await use(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function tokens(): Promise<Uint8Array> {
  const { AutoTokenizer } = await loadTransformers();
  const tokenize = await withModelFolder(MINILM_TEXT_FILES, downloadMiniLm, (folder) =>
    AutoTokenizer.from_pretrained(folder),
  );
  return Buffer.from(JSON.stringify(tokenize(SENTENCES, { padding: true, return_tensor: false })));
}

/** A file's name in the data sets. */
export const miniLmName = (file: MiniLmFile | 'tokens.json'): string => `minilm/${file}`;

const entryOf = (file: MiniLmFile) => [miniLmName(file), () => downloadMiniLm(file)] as const;

export const MINILM_SETS = {
  minilm: Object.fromEntries((Object.keys(PINS) as MiniLmFile[]).map(entryOf)),
  'minilm-q8': Object.fromEntries([entryOf('onnx/model_quantized.onnx'), [miniLmName('tokens.json'), tokens] as const]),
};
