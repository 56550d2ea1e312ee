// The exported ONNX graphs of the traffic cases.

import { readFile } from 'node:fs/promises';
import { exported } from '../models/exported.js';
import { fromHub } from './download.js';
import { downloadMiniLm } from './minilm.js';
import { PIPER_VOICE } from './pins.js';
import { stripped } from './stripping.js';

export type GraphName = 'minilm' | 'minilm-q8' | 'segmentation' | 'piper';

interface Graph {
  fetch(): Promise<Uint8Array>;
  /** The initializers that are never stripped. */
  readonly keep?: RegExp;
}

export const GRAPHS: Readonly<Record<GraphName, Graph>> = {
  minilm: { fetch: () => downloadMiniLm('onnx/model.onnx') },
  'minilm-q8': { fetch: () => downloadMiniLm('onnx/model_quantized.onnx') },
  segmentation: { fetch: async () => readFile((await exported('segmentation', false)).model) },
  // The duration predictor and the phonemes' embedding, which the file calls `sid`, decide how long the speech is.
  piper: { fetch: () => fromHub(PIPER_VOICE), keep: /^(dp\.|sid$)/ },
};

/** The data set that holds the graphs without their weights. */
export const GRAPH_SET = 'traffic';

export const strippedName = (name: string): string => `${GRAPH_SET}/${name}.stripped.onnx`;

export const STRIPPED_GRAPHS = Object.fromEntries(
  Object.entries(GRAPHS).map(([name, { fetch, keep }]) => [
    strippedName(name),
    async () => stripped(await fetch(), keep),
  ]),
);
