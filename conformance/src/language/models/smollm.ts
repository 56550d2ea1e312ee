// SmolLM2-135M-Instruct, from its safetensors to a folder that transformers.js loads.

import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { smolLmFolder } from '@sinter/examples/smollm/download';
import { type LlamaConfig, readJson } from '@sinter/examples/smollm/model';
import { readWeights } from '../../assets/weights.js';
import type { Weights } from '../../models/model.js';
import { ARCHITECTURES, FORMS, type Form } from './architectures.js';
import { decoderFiles, keptFolder } from './folder.js';
import { trainedWeights } from './trained-weights.js';

const TOKENIZER_FILES = ['tokenizer.json', 'tokenizer_config.json'];

/** A folder for each form. The safetensors are read only if one is not in the cache. */
export async function smolLmFolders(forms: readonly Form[]): Promise<string[]> {
  let tensors: Weights | undefined;
  async function filesOf(form: Form) {
    const source = await smolLmFolder();
    const { rope_theta: ropeTheta, eos_token_id } = await readJson<LlamaConfig>(source, 'config.json');
    tensors ??= await readWeights(await readFile(join(source, 'model.safetensors')));
    const decoder = { architecture: { ...ARCHITECTURES['135m'], ropeTheta }, design: 'llama', form } as const;
    const tokenizer = await Promise.all(
      TOKENIZER_FILES.map(async (file) => [file, await readFile(join(source, file))]),
    );
    return {
      ...decoderFiles(decoder, trainedWeights(tensors, FORMS[form].dtype)),
      ...Object.fromEntries(tokenizer),
      'generation_config.json': JSON.stringify({ eos_token_id, pad_token_id: eos_token_id }),
    };
  }
  const folders: string[] = [];
  for (const form of forms) folders.push(await keptFolder(`smollm-${form}`, () => filesOf(form)));
  return folders;
}
