import { dirname, resolve } from 'node:path';
import { invalid } from '@sinter/core';
import { io } from '@tensorflow/tfjs';
import { needsConversion } from './conversion.js';
import { isFileUrl, pathOfUrl } from './locations.js';
import { findModelJson, LOADING, readModelJson } from './model-json.js';
import { SAVING, saveModel } from './save.js';
import { readWeights } from './shards.js';

const lastUse = new Map<string, Promise<unknown>>();

/**
 * Checkpoints are often saved from a callback without `await`, so work on one folder goes in the order it was asked.
 */
function inTurn<T>(folder: string, work: () => Promise<T>): Promise<T> {
  const result = (lastUse.get(folder) ?? Promise.resolve()).then(work);
  const forget = () => lastUse.get(folder) === settled && lastUse.delete(folder);
  const settled: Promise<unknown> = result.then(forget, forget);
  lastUse.set(folder, settled);
  return result;
}

/** Loads and saves models on the local disk. */
export class FileSystem implements io.IOHandler {
  private readonly path: string | string[];

  constructor(path: string | string[]) {
    const paths = [path].flat();
    if (paths.length === 0 || !paths.every((each) => typeof each === 'string')) {
      invalid('io.fileSystem', `the path must be a string, not ${JSON.stringify(path)}`);
    }
    const resolved = paths.map((each) => (isFileUrl(each) ? pathOfUrl(each) : resolve(each)));
    this.path = resolved.length === 1 ? resolved[0] : resolved;
  }

  async save(artifacts: io.ModelArtifacts): Promise<io.SaveResult> {
    const { path } = this;
    if (Array.isArray(path)) invalid(SAVING, `give one folder, not ${path.length} paths`);
    await inTurn(path, () => saveModel(path, artifacts));
    return { modelArtifactsInfo: io.getModelArtifactsInfoForJSON(artifacts) };
  }

  async load(): Promise<io.ModelArtifacts> {
    const { path } = this;
    // Two paths were a binary graph and its manifest, a form that tfjs itself no longer parses.
    if (Array.isArray(path)) throw needsConversion(LOADING, path[0], 'a frozen TensorFlow graph');
    return inTurn(path.endsWith('.json') ? dirname(path) : path, async () => {
      const file = await findModelJson(path);
      return io.getModelArtifactsForJSON(await readModelJson(file), (manifest) => readWeights(manifest, file));
    });
  }
}

/** A handler that saves to the folder `path`, or loads from a `model.json` or the folder that holds it. */
export const fileSystem = (path: string | string[]): FileSystem => new FileSystem(path);

function route(url: string | string[]): io.IOHandler {
  const urls = [url].flat();
  // A router declines with null, though tfjs's type for it does not say so.
  return urls.length > 0 && urls.every(isFileUrl) ? new FileSystem(url) : (null as unknown as io.IOHandler);
}

/**
 * Makes this the one handler of `file://`. tfjs refuses a URL that two routers take and cannot remove a router, so
 * tfjs-node's, whenever it is registered, is left out of the answer.
 */
export function registerFileScheme(): void {
  io.registerLoadRouter(route);
  io.registerSaveRouter(route);
  const alone = (handlers: io.IOHandler[]) => {
    const ours = handlers.find((handler) => handler instanceof FileSystem);
    return ours ? [ours] : handlers;
  };
  const { getLoadHandlers, getSaveHandlers } = io;
  Object.assign(io, {
    getLoadHandlers: (...given: Parameters<typeof getLoadHandlers>) => alone(getLoadHandlers(...given)),
    getSaveHandlers: (...given: Parameters<typeof getSaveHandlers>) => alone(getSaveHandlers(...given)),
  });
}
