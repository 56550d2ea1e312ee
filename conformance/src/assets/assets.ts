// The trained ResNet-18, its labels and the sample photo: fetched, or read from a folder on a host with no network.

import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '@sinter/core';
import { UserError } from '../command.js';
import type { Model } from '../models/model.js';
import { RESNET_18 } from '../models/resnet.js';
import { userPath, writeAtomically } from '../paths.js';
import { DATA_SETS, fetchFile } from './data-sets.js';
import { fromHub, fromWheel } from './download.js';
import { GRAPH_SET, GRAPHS, type GraphName, strippedName } from './graphs.js';
import { decodePhoto } from './photo.js';
import { IMAGENET_LABELS, RESNET_18_WEIGHTS, SAMPLE_PHOTO } from './pins.js';
import { refilled } from './stripping.js';
import { halvedWeights, readWeights } from './weights.js';

export interface Assets {
  model(): Promise<Model>;
  labels(): Promise<string[]>;
  /** The sample photo's RGB bytes, at the model's size. */
  photo(): Promise<Uint8Array>;
  /** A file of one of `DATA_SETS`. */
  file(set: string, name: string): Promise<Uint8Array>;
  /** An ONNX file. */
  graph(name: GraphName): Promise<Uint8Array>;
  /** Whether the graphs have seeded noise for their large weights. */
  readonly refillsGraphs?: boolean;
}

/** The name of the set that holds `FILES`. */
export const RESNET_SET = 'resnet18';

const FILES = { model: 'resnet18.safetensors', labels: 'labels.json', photo: 'photo.rgb' };

const modelOf = async (file: Uint8Array): Promise<Model> => ({
  architecture: RESNET_18,
  weights: await readWeights(file),
});

export const FETCHED: Assets = {
  model: async () => modelOf(await fromHub(RESNET_18_WEIGHTS)),
  async labels() {
    const { id2label }: { id2label: Record<number, string> } = JSON.parse(String(await fromHub(IMAGENET_LABELS)));
    return Array.from({ length: RESNET_18.classes }, (_, index) => id2label[index].split(',')[0]);
  },
  photo: async () => decodePhoto(await fromWheel(SAMPLE_PHOTO), RESNET_18.side, SAMPLE_PHOTO.file),
  file: fetchFile,
  graph: (name) => GRAPHS[name].fetch(),
};

function inFolder(folder: string): Assets {
  function reject(problem: string, set = RESNET_SET): never {
    throw new UserError(`${problem}. Write the folder with: node conformance/dist/offline.js ${folder} ${set}`);
  }
  const read = (file: string, set?: string): Promise<Buffer> =>
    readFile(join(folder, file)).catch((error) => reject(messageOf(error), set));
  return {
    model: async () => modelOf(await read(FILES.model)),
    labels: async () => JSON.parse(String(await read(FILES.labels))),
    file: (set, name) => read(name, set),
    graph: async (name) => refilled(await read(strippedName(name), GRAPH_SET)),
    refillsGraphs: true,
    async photo() {
      const pixels = await read(FILES.photo);
      return pixels.length === 3 * RESNET_18.side ** 2 ? pixels : reject(`${FILES.photo} has the wrong size`);
    },
  };
}

/** `folder` is the value of `--assets`. */
export function assetsFrom(folder = process.env.CONFORMANCE_ASSETS): Assets {
  return folder ? inFolder(userPath(folder)) : FETCHED;
}

/** Fills a folder that `assetsFrom` can read with no network and no image decoder. */
export async function writeAssets(folder: string, set = RESNET_SET): Promise<void> {
  if (set !== RESNET_SET) {
    for (const name of Object.keys(DATA_SETS[set])) writeAtomically(join(folder, name), await fetchFile(set, name));
    return;
  }
  writeAtomically(join(folder, FILES.model), halvedWeights((await FETCHED.model()).weights));
  writeAtomically(join(folder, FILES.labels), JSON.stringify(await FETCHED.labels()));
  writeAtomically(join(folder, FILES.photo), await FETCHED.photo());
}
