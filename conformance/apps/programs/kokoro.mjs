import { KokoroTTS } from 'kokoro-js';

const voice = await KokoroTTS.from_pretrained('./kokoro');
const { audio } = await voice.generate('Hello.', { voice: 'af_heart' });

console.log(JSON.stringify({ audio: [...audio] }));
