import { existsSync } from 'node:fs';
import { readFile, stat } from 'node:fs/promises';
import { basename, extname, join } from 'node:path';
import { invalid, messageOf } from '@sinter/core';
import type { io } from '@tensorflow/tfjs';
import { type ForeignFormat, needsConversion } from './conversion.js';

export const MODEL_JSON = 'model.json';
export const LOADING = 'loading a model';

const FOREIGN_EXTENSIONS = new Map<string, ForeignFormat>([
  ['.pb', 'a frozen TensorFlow graph'],
  ['.h5', 'a Keras HDF5 model'],
  ['.hdf5', 'a Keras HDF5 model'],
  ['.keras', 'a Keras archive'],
]);

/** The JSON file that `path` stands for: itself, or a folder's `model.json`. */
export async function findModelJson(path: string): Promise<string> {
  if (!existsSync(path)) invalid(LOADING, `${path} does not exist`);
  if ((await stat(path)).isDirectory()) {
    const inside = join(path, MODEL_JSON);
    if (existsSync(inside)) return inside;
    if (existsSync(join(path, 'saved_model.pb'))) throw needsConversion(LOADING, path, 'a TensorFlow SavedModel');
    invalid(LOADING, `the folder ${path} has no ${MODEL_JSON}`);
  }
  const foreign =
    basename(path) === 'saved_model.pb'
      ? 'a TensorFlow SavedModel'
      : FOREIGN_EXTENSIONS.get(extname(path).toLowerCase());
  if (foreign) throw needsConversion(LOADING, path, foreign);
  return path;
}

/** Windows editors add a byte order mark, and PowerShell's `>` writes UTF-16. TextDecoder drops the mark. */
function textOf(bytes: Uint8Array): string {
  let encoding = 'utf-8';
  if (bytes[0] === 0xff && bytes[1] === 0xfe) encoding = 'utf-16le';
  if (bytes[0] === 0xfe && bytes[1] === 0xff) encoding = 'utf-16be';
  return new TextDecoder(encoding, { fatal: true }).decode(bytes);
}

const isRecord = (given: unknown): given is Record<string, unknown> =>
  typeof given === 'object' && given !== null && !Array.isArray(given);

const isWeight = (given: unknown): boolean =>
  isRecord(given) &&
  typeof given.name === 'string' &&
  Array.isArray(given.shape) &&
  given.shape.every((size) => Number.isInteger(size) && size >= 0);

function checkManifest(manifest: unknown, file: string): void {
  if (!Array.isArray(manifest)) invalid(LOADING, `the weightsManifest of ${file} must be a list of groups`);
  for (const [index, group] of manifest.entries()) {
    const where = `weightsManifest[${index}] of ${file}`;
    if (!isRecord(group) || !Array.isArray(group.paths) || !group.paths.every((path) => typeof path === 'string')) {
      invalid(LOADING, `${where} needs 'paths', a list of file names`);
    }
    if (!Array.isArray(group.weights)) invalid(LOADING, `${where} needs 'weights', a list`);
    const bad = group.weights.findIndex((weight) => !isWeight(weight));
    if (bad >= 0) {
      invalid(LOADING, `a weight needs a name and a shape, but ${where} has ${JSON.stringify(group.weights[bad])}`);
    }
  }
}

export async function readModelJson(file: string): Promise<io.ModelJSON> {
  const bytes = await readFile(file);
  let parsed: unknown;
  try {
    parsed = JSON.parse(textOf(bytes));
  } catch (error) {
    invalid(LOADING, `${file} is not JSON in UTF-8 or UTF-16: ${messageOf(error)}`);
  }
  if (!isRecord(parsed) || (parsed.modelTopology == null && parsed.weightsManifest == null)) {
    invalid(LOADING, `${file} is not a TensorFlow.js model: it has neither 'modelTopology' nor 'weightsManifest'`);
  }
  if (parsed.weightsManifest != null) checkManifest(parsed.weightsManifest, file);
  return parsed as unknown as io.ModelJSON;
}
