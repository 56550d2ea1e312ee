import type { Assets } from '../assets/assets.js';
import { refilled } from '../assets/stripping.js';
import {
  downloadWhisper,
  WHISPER_NAMES,
  WHISPER_PROCESSOR_NAMES,
  WHISPER_SET,
  type WhisperFile,
} from '../assets/whisper.js';
import type { Case } from '../cases/case.js';
import { atMost } from '../figure.js';
import { loadTransformers } from '../frontends/transformers.js';
import * as figures from './figures.js';
import { launch, measurementOf } from './measurement.js';
import { keptFolder } from './models/folder.js';

const NAME = 'language-whisper-tiny-fp32';

/** In milliseconds. */
const GOALS = { encoder: 5, token: 0.7 };

/** Whisper-tiny with its trained weights, or with noise if the assets have none. */
export function whisperFolder(assets?: Assets): Promise<string> {
  async function read(file: WhisperFile): Promise<Uint8Array> {
    if (!assets?.refillsGraphs) return downloadWhisper(file);
    const bytes = await assets.file(WHISPER_SET, `${WHISPER_SET}/${file}`);
    return file.endsWith('.onnx') ? refilled(bytes) : bytes;
  }
  const names = assets?.refillsGraphs ? WHISPER_NAMES : [...WHISPER_NAMES, ...WHISPER_PROCESSOR_NAMES];
  return keptFolder(assets?.refillsGraphs ? 'whisper-refilled' : 'whisper', async () =>
    Object.fromEntries(await Promise.all(names.map(async (file) => [file, await read(file)]))),
  );
}

export const WHISPER_CASE: Case = {
  name: NAME,
  section: 'language',
  precision: 'tf32',
  needsGpu: true,
  prepare: ({ workloads }) => loadTransformers().then(() => whisperFolder(workloads.assets)),
  async measure(context) {
    const { workloads, onGpu, profile } = context;
    const folder = await whisperFolder(workloads.assets);
    const findings = await launch(NAME, { work: 'whisper', folder, tokens: onGpu ? 256 : 4, profile }, context);
    const found = [figures.encoder(findings, GOALS.encoder), figures.token(findings, atMost(GOALS.token))];
    return measurementOf(findings, figures.steadyTimes(findings), found);
  },
};
