// With no GPU the import fails, as it does without the hook, so that a program can go on to its second choice.

import { hasDevice } from '../tfjs-choice.js';

if (!hasDevice()) {
  const message = "Cannot find package '@tensorflow/tfjs-node', and Sinter stands in for it only with a GPU";
  throw Object.assign(new Error(message), { code: 'ERR_MODULE_NOT_FOUND' });
}
