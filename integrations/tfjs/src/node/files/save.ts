import type { Stats } from 'node:fs';
import { copyFile, link, mkdir, rename, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { invalid, messageOf, printable } from '@sinter/core';
import { clearAbandoned, draftIn, linkTargetOf, writeDraft, writerTag } from '@sinter/runtime';
import type { io } from '@tensorflow/tfjs';
import { MODEL_JSON } from './model-json.js';

export const SAVING = 'saving a model';
const WEIGHTS = 'weights.bin';

/** The weights that model.json names while a save is under way. The group is their writer's tag. */
const INTERIM_WEIGHTS = /^weights\.([0-9a-f]{8}-\d+-[0-9a-f]{12})\.bin$/;

/** Where a file of the model is written, and what is there now. */
async function destinationOf(path: string): Promise<{ target: string; old: Stats | undefined }> {
  const target = await linkTargetOf(path);
  const old = await stat(target).catch(() => undefined);
  if (old && !old.isFile()) invalid(SAVING, `${path} exists and is not a file`);
  return { target, old };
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
  await mkdir(await linkTargetOf(folder), { recursive: true });

  const { target: json, old: oldJson } = await destinationOf(join(folder, MODEL_JSON));
  const { target: weights, old: oldWeights } = await destinationOf(join(folder, WEIGHTS));
  for (const place of new Set([dirname(json), dirname(weights)])) await clearAbandoned(place);
  const interimName = `weights.${writerTag()}.bin`;
  const interimWeights = join(folder, interimName);
  const drafts = [json, json, weights].map((target) => draftIn(dirname(target)));
  const [interimJson, finalJson, finalWeights] = drafts;
  const discard = (paths: string[]) => Promise.allSettled(paths.map((path) => rm(path, { force: true })));

  try {
    const parts = [artifacts.weightData ?? []].flat().map((buffer) => new Uint8Array(buffer));
    await writeDraft(interimWeights, parts, oldWeights);
    // Some network and FAT file systems have no hard links.
    await link(interimWeights, finalWeights).catch(() => copyFile(interimWeights, finalWeights));
    await writeDraft(interimJson, [modelJsonText(artifacts, interimName)], oldJson);
    await writeDraft(finalJson, [modelJsonText(artifacts, WEIGHTS)], oldJson);
    await rename(interimJson, json);
  } catch (error) {
    await discard([interimWeights, ...drafts]);
    throw error;
  }

  try {
    await rename(finalWeights, weights);
    await rename(finalJson, json);
    await discard([interimWeights]);
    // Until now, model.json may have named the weights of a save that was killed.
    await clearAbandoned(folder, INTERIM_WEIGHTS);
  } catch (error) {
    await discard(drafts);
    process.emitWarning(
      printable(`The model is saved in ${folder}, but with its weights in ${interimName}: ${messageOf(error)}`),
      {
        code: 'SINTER_WEIGHTS_NAME',
      },
    );
  }
}
