// SmolLM2-135M-Instruct's files from Hugging Face, at one commit. Apache-2.0.

import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { mkdir, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

const REPOSITORY = 'HuggingFaceTB/SmolLM2-135M-Instruct';
const REVISION = '12fd25f77366fa6b3b4b768ec3050bf629380bac';

const SHA_256 = {
  'config.json': '8eb740e8bbe4cff95ea7b4588d17a2432deb16e8075bc5828ff7ba9be94d982a',
  'tokenizer.json': '9ca9acddb6525a194ec8ac7a87f24fbba7232a9a15ffa1af0c1224fcd888e47c',
  'tokenizer_config.json': '4ec77d44f62efeb38d7e044a1db318f6a939438425312dfa333b8382dbad98df',
  'model.safetensors': '5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c',
};

const FOLDER = fileURLToPath(new URL(`../../../.cache/smollm/${REVISION}`, import.meta.url));

async function download(file: string, sha256: string): Promise<void> {
  const endpoint = (process.env.HF_ENDPOINT || 'https://huggingface.co').replace(/\/+$/, '');
  const url = `${endpoint}/${REPOSITORY}/resolve/${REVISION}/${file}`;
  console.error(`Downloading ${url}`);
  const response = await fetch(url).catch((cause: unknown) => {
    throw new Error(`Cannot download ${url}. Check the network, or set HF_ENDPOINT to a mirror.`, { cause });
  });
  if (!response.ok) throw new Error(`Cannot download ${url}: the server answered ${response.status}.`);
  const bytes = new Uint8Array(await response.arrayBuffer());
  const found = createHash('sha256').update(bytes).digest('hex');
  if (found !== sha256) throw new Error(`${file} came with the SHA-256 ${found}, not the pinned ${sha256}.`);
  // A file appears under its name only when it is whole.
  const partial = join(FOLDER, `${file}.${process.pid}.partial`);
  await writeFile(partial, bytes);
  await rename(partial, join(FOLDER, file));
}

/** The folder of the model's files, 271 MB, which are downloaded the first time. */
export async function smolLmFolder(): Promise<string> {
  await mkdir(FOLDER, { recursive: true });
  const missing = Object.entries(SHA_256).filter(([file]) => !existsSync(join(FOLDER, file)));
  await Promise.all(missing.map(([file, sha256]) => download(file, sha256)));
  return FOLDER;
}
