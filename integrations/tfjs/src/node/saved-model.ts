import { needsConversion } from './files/conversion.js';

/** Always rejects: a SavedModel needs TensorFlow itself. The message says how to convert it. */
export async function loadSavedModel(path: string, _tags?: string[], _signature?: string): Promise<never> {
  throw needsConversion('loadSavedModel', path, 'a TensorFlow SavedModel');
}

/** Always rejects, as `loadSavedModel` does. */
export async function getMetaGraphsFromSavedModel(path: string): Promise<never> {
  throw needsConversion('getMetaGraphsFromSavedModel', path, 'a TensorFlow SavedModel');
}

/** The number of loaded SavedModels, which is 0 because none can be loaded. */
export const getNumOfSavedModels = (): number => 0;
