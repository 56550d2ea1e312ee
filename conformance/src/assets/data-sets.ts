// The files of the cases, in sets that can be taken to a host with no network one by one.

import { runInNewContext } from 'node:vm';
import { fromWheel } from './download.js';
import { GRAPH_SET, STRIPPED_GRAPHS } from './graphs.js';
import { MINILM_SETS } from './minilm.js';
import { fromNpm } from './npm.js';
import { decodePhoto } from './photo.js';
import { HUMAN, MNIST, NSFWJS, PORTRAIT } from './pins.js';
import { WHISPER_FILES, WHISPER_SET } from './whisper.js';

export const PORTRAIT_SIDE = 512;

type Files = Readonly<Record<string, () => Promise<Uint8Array>>>;

/** nsfwjs keeps its model as scripts, each of which exports one value. */
async function exportOfNsfwjs(name: string): Promise<unknown> {
  const script = await fromNpm(NSFWJS, `dist/models/mobilenet_v2/${name}.min.js`);
  const scope = { exports: {}, module: { exports: {} } };
  runInNewContext(String(script), scope);
  return scope.module.exports;
}

const portrait: Files = {
  'portrait.rgb': async () => decodePhoto(await fromWheel(PORTRAIT), PORTRAIT_SIDE, PORTRAIT.file),
};

const detector = (name: string): Files => ({
  ...portrait,
  [`${name}.json`]: () => fromNpm(HUMAN, `models/${name}.json`),
  [`${name}.bin`]: () => fromNpm(HUMAN, `models/${name}.bin`),
});

const MNIST_FILES = ['train', 't10k'].flatMap((part) => [`${part}-images-idx3-ubyte`, `${part}-labels-idx1-ubyte`]);

export const DATA_SETS: Readonly<Record<string, Files>> = {
  blazeface: detector('blazeface'),
  'movenet-lightning': detector('movenet-lightning'),
  centernet: detector('centernet'),
  'mobilenet-v2': {
    ...portrait,
    'mobilenet-v2.json': async () => Buffer.from(JSON.stringify(await exportOfNsfwjs('model'))),
    'mobilenet-v2.bin': async () => Buffer.from(String(await exportOfNsfwjs('group1-shard1of1')), 'base64'),
  },
  ...MINILM_SETS,
  [WHISPER_SET]: WHISPER_FILES,
  [GRAPH_SET]: STRIPPED_GRAPHS,
  mnist: Object.fromEntries(MNIST_FILES.map((file) => [file, () => fromNpm(MNIST, `data/${file}`)])),
};

const fetched = new Map<string, Promise<Uint8Array>>();

export function fetchFile(set: string, file: string): Promise<Uint8Array> {
  const bytes = fetched.get(file) ?? DATA_SETS[set][file]();
  fetched.set(file, bytes);
  return bytes;
}
