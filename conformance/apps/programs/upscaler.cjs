const fs = require('node:fs');
const tf = require('@tensorflow/tfjs-node');
const Upscaler = require('upscaler/node');

async function main() {
  const face = tf.node.decodeImage(fs.readFileSync('portrait.png'), 3).slice([96, 200], [48, 48]);
  const enlarged = await new Upscaler().upscale(face, { output: 'tensor' });
  console.log(JSON.stringify({ pixels: [...(await enlarged.data())] }));
}

main();
