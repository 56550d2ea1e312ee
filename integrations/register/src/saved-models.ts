// Only TensorFlow itself can run a SavedModel, so a program that loads one goes back to the tfjs-node that it has.

import { printable } from '@sinter/core';
import { logModel, settings } from '@sinter/runtime';
import replacement from './tfjs-replacement.js';

type TfjsNode = typeof replacement;

/** The exports of Sinter's replacement, with the SavedModel functions of the package that `loadOriginal` loads. */
export function withSavedModels(loadOriginal: () => unknown): object {
  let original: TfjsNode | undefined;
  function originalNode(): TfjsNode['node'] {
    original ??= loadOriginal() as TfjsNode;
    return original.node;
  }
  let hasWarned = false;
  const node: TfjsNode['node'] = {
    ...replacement.node,
    async loadSavedModel(path, ...rest) {
      if (settings().strict) return replacement.node.loadSavedModel(path, ...rest);
      const { loadSavedModel } = originalNode();
      await replacement.setBackend('tensorflow');
      const warning =
        `Sinter cannot load the SavedModel ${path}, so TensorFlow.js runs on tfjs-node from now on. Convert it with ` +
        '`tensorflowjs_converter --input_format=tf_saved_model`, and use tf.loadGraphModel.';
      if (!hasWarned) process.emitWarning(printable(warning), { code: 'SINTER_MODEL_NOT_LOADED' });
      hasWarned = true;
      logModel(path, 'tfjs-node: it is a SavedModel');
      return loadSavedModel(path, ...rest);
    },
    getMetaGraphsFromSavedModel: async (path) => originalNode().getMetaGraphsFromSavedModel(path),
    getNumOfSavedModels: () => original?.node.getNumOfSavedModels() ?? 0,
  };
  // With no `__esModule`, compiled code takes the whole for the default export, as `import` does.
  return { ...replacement, node };
}
