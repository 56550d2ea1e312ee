import { io as stockIo, version as stockVersion } from '@tensorflow/tfjs';
import '../index.js';
import { registerAlias } from './backend-alias.js';
import { fileSystem, registerFileScheme } from './files/file-system.js';
import { decodeBmp, decodeGif, decodeImage, decodeJpeg, decodePng } from './images/decode.js';
import { encodeJpeg, encodePng } from './images/encode.js';
import { registerProgressBar } from './logs/progress-bar.js';
import { summaryFileWriter } from './logs/summary-writer.js';
import { tensorBoard } from './logs/tensorboard.js';
import { getMetaGraphsFromSavedModel, getNumOfSavedModels, loadSavedModel } from './saved-model.js';

export * from '@tensorflow/tfjs';
export {
  dropout,
  randomNormal,
  randomStandardNormal,
  randomUniform,
  randomUniformInt,
  truncatedNormal,
} from './random.js';

registerAlias();
registerFileScheme();
registerProgressBar();

/** tfjs-node's name for `io.http`. */
const nodeHTTPRequest = (path: string, requestInit?: RequestInit, weightPathPrefix?: string): stockIo.IOHandler =>
  stockIo.http(path, { requestInit, weightPathPrefix });

/** tfjs's `io`, with tfjs-node's `fileSystem` and `nodeHTTPRequest`. */
export const io: typeof stockIo & { fileSystem: typeof fileSystem; nodeHTTPRequest: typeof nodeHTTPRequest } = {
  ...stockIo,
  fileSystem,
  nodeHTTPRequest,
};

/** tfjs's versions, and that of the tfjs-node whose interface this entry has. */
export const version: typeof stockVersion & { 'tfjs-node': string } = {
  ...stockVersion,
  'tfjs-node': stockVersion.tfjs,
};

/** tfjs-node's `tf.node`: images and TensorBoard. */
export const node = {
  decodeImage,
  decodeBmp,
  decodeGif,
  decodeJpeg,
  decodePng,
  encodeJpeg,
  encodePng,
  summaryFileWriter,
  tensorBoard,
  getMetaGraphsFromSavedModel,
  getNumOfSavedModels,
  loadSavedModel,
};
