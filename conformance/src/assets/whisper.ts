// Whisper-tiny, a speech recogniser, as transformers.js loads it. Apache-2.0.

import { fromHub } from './download.js';
import { stripped } from './stripping.js';

const PINS = {
  'config.json': [2248, '2b2e4e519084e0ea028b19b153f95202735a971870d6844aa26e559edd292e94'],
  'generation_config.json': [3716, '68ac791fcb4999461a313472125042934656240ba1cba7d1c2627fcbb19ac24c'],
  'onnx/encoder_model.onnx': [32_909_539, '39e81b6c86a5b2b4beda1bb3145486a769d594801f780a66cad1ae72c7ad2c5e'],
  'onnx/decoder_model_merged.onnx': [118_579_599, 'b81258b0e8acdbedce92eb901d18f1c189b2d6f3d8668261d65117d423f9a5b9'],
} as const;

/** What only turning sound into text needs. */
const PROCESSOR_PINS = {
  'preprocessor_config.json': [339, 'a6a76d28c93edb273669eb9e0b0636a2bddbb1272c3261e47b7ca6dfdbac1b8d'],
  'tokenizer.json': [2_480_466, '27fc476bfe7f17299480be2273fc0608e4d5a99aba2ab5dec5374b4482d1a566'],
  'tokenizer_config.json': [282_683, '2a4c4281cf9f51ac6ccc406fdc711a087afe6530f671fa7b80953edc498275ce'],
} as const;

export type WhisperFile = keyof typeof PINS | keyof typeof PROCESSOR_PINS;

export const WHISPER_NAMES = Object.keys(PINS) as WhisperFile[];

export const WHISPER_PROCESSOR_NAMES = Object.keys(PROCESSOR_PINS) as WhisperFile[];

export function downloadWhisper(file: WhisperFile): Promise<Uint8Array> {
  const [bytes, sha256] = { ...PINS, ...PROCESSOR_PINS }[file];
  const revision = '5332fcc35e32a33b86612b9a57a89be7906102b1';
  return fromHub({ repository: 'Xenova/whisper-tiny', revision, file, bytes, sha256 });
}

/** The data set that holds its settings, and its graphs without their weights. */
export const WHISPER_SET = 'whisper';

export const WHISPER_FILES = Object.fromEntries(
  WHISPER_NAMES.map((file) => [
    `${WHISPER_SET}/${file}`,
    async () => (file.endsWith('.onnx') ? stripped(await downloadWhisper(file)) : downloadWhisper(file)),
  ]),
);
