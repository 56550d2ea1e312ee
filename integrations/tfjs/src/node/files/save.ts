import { randomBytes } from 'node:crypto';
import { copyFile, link, mkdir, open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { invalid, messageOf } from '@sinter/core';
import type { io } from '@tensorflow/tfjs';
import { MODEL_JSON } from './model-json.js';

export const SAVING = 'saving a model';
const WEIGHTS = 'weights.bin';

/** The permissions of the file that a save will replace, so that a private model stays private. */
async function modeOf(path: string): Promise<number | undefined> {
  const found = await stat(path).catch(() => undefined);
  if (found && !found.isFile()) invalid(SAVING, `${path} exists and is not a file`);
  return found && found.mode & 0o777;
}

async function writeDurably(path: string, parts: readonly (string | Uint8Array)[], mode?: number): Promise<void> {
  const file = await open(path, 'wx', mode);
  try {
    if (mode !== undefined) await file.chmod(mode);
    for (const part of parts) await file.writeFile(part);
    await file.sync();
  } finally {
    await file.close();
  }
}

function modelJsonText(artifacts: io.ModelArtifacts, weightsFile: string): string {
  const { modelTopology, weightSpecs = [], format, generatedBy, convertedBy, trainingConfig } = artifacts;
  const { signature, userDefinedMetadata, modelInitializer, initializerSignature } = artifacts;
  return JSON.stringify({
    modelTopology,
    weightsManifest: [{ paths: [weightsFile], weights: weightSpecs }],
    format,
    generatedBy,
    convertedBy,
    trainingConfig,
    signature,
    userDefinedMetadata,
    modelInitializer,
    initializerSignature,
  });
}

/**
 * Writes `model.json` and `weights.bin`. Two files cannot be replaced in one step, so the new weights first go in under
 * a name of their own, with a model.json that names them. Wherever the process stops, model.json and the file that it
 * names belong together.
 */
export async function saveModel(folder: string, artifacts: io.ModelArtifacts): Promise<void> {
  if (artifacts.modelTopology instanceof ArrayBuffer) invalid(SAVING, 'a binary topology cannot be saved as JSON');
  const existing = await stat(folder).catch(() => undefined);
  if (existing && !existing.isDirectory()) invalid(SAVING, `${folder} is a file; give a folder, new or existing`);
  await mkdir(folder, { recursive: true });

  const [json, weights] = [join(folder, MODEL_JSON), join(folder, WEIGHTS)];
  const [jsonMode, weightsMode] = [await modeOf(json), await modeOf(weights)];
  const id = randomBytes(6).toString('hex');
  const interimName = `weights.${id}.bin`;
  const interimWeights = join(folder, interimName);
  const drafts = ['interim.json', MODEL_JSON, WEIGHTS].map((name) => join(folder, `.${id}.${name}`));
  const [interimJson, finalJson, finalWeights] = drafts;
  const discard = (paths: string[]) => Promise.allSettled(paths.map((path) => rm(path, { force: true })));

  try {
    const parts = [artifacts.weightData ?? []].flat().map((buffer) => new Uint8Array(buffer));
    await writeDurably(interimWeights, parts, weightsMode);
    // Some network and FAT file systems have no hard links.
    await link(interimWeights, finalWeights).catch(() => copyFile(interimWeights, finalWeights));
    await writeDurably(interimJson, [modelJsonText(artifacts, interimName)], jsonMode);
    await writeDurably(finalJson, [modelJsonText(artifacts, WEIGHTS)], jsonMode);
    await rename(interimJson, json);
  } catch (error) {
    await discard([interimWeights, ...drafts]);
    throw error;
  }

  try {
    await rename(finalWeights, weights);
    await rename(finalJson, json);
    await discard([interimWeights]);
  } catch (error) {
    await discard(drafts);
    process.emitWarning(
      `The model is saved in ${folder}, but with its weights in ${interimName}: ${messageOf(error)}`,
      {
        code: 'SINTER_WEIGHTS_NAME',
      },
    );
  }
}
