// Speech for a recogniser to hear, from Piper's trained voice on the CPU provider.

import * as ort from 'onnxruntime-node';
import { longs, onCpuProvider } from '../cases/onnx/sessions.js';
import { fromHub } from './download.js';
import { PIPER_SETTINGS, PIPER_VOICE } from './pins.js';

interface Settings {
  readonly audio: { readonly sample_rate: number };
  readonly phoneme_id_map: Readonly<Record<string, readonly number[]>>;
}

/** `phonemes` are in the International Phonetic Alphabet. The voice has no noise, so the sound is always the same. */
export async function spoken(phonemes: string, sampleRate: number): Promise<Float32Array> {
  const { audio, phoneme_id_map: idOf }: Settings = JSON.parse(String(await fromHub(PIPER_SETTINGS)));
  const ids = [...`^${phonemes}`].flatMap((phoneme) => [...idOf[phoneme], ...idOf._]).concat(idOf.$);
  const feeds = {
    input: longs(ids, [1, ids.length]),
    input_lengths: longs([ids.length], [1]),
    scales: new ort.Tensor('float32', [0, 1, 0], [3]),
  };
  const { output } = await onCpuProvider(await fromHub(PIPER_VOICE), (session) => session.run(feeds));
  const [sound, step] = [output.data as Float32Array, audio.sample_rate / sampleRate];
  return Float32Array.from({ length: Math.floor((sound.length - 1) / step) }, (_, i) => {
    const before = Math.floor(i * step);
    return sound[before] + (i * step - before) * (sound[before + 1] - sound[before]);
  });
}
