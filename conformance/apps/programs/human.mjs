import fs from 'node:fs';
import { Human } from '@vladmandic/human';

const off = { enabled: false };
const human = new Human({
  modelBasePath: 'file://node_modules/@vladmandic/human/models/',
  face: { iris: off, description: off },
  body: off,
  hand: off,
});
await human.load();
const { face } = await human.detect(human.tf.node.decodeImage(fs.readFileSync('portrait.png'), 3));
const [{ boxRaw, meshRaw, emotion }] = face;

console.log(JSON.stringify({ box: boxRaw, mesh: meshRaw.flat(), emotions: emotion.map(({ score }) => score) }));
