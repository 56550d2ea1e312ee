const fs = require('node:fs');
const tf = require('@tensorflow/tfjs-node');
const faceapi = require('@vladmandic/face-api');

async function main() {
  const { tinyFaceDetector, faceLandmark68Net, faceRecognitionNet } = faceapi.nets;
  for (const net of [tinyFaceDetector, faceLandmark68Net, faceRecognitionNet])
    await net.loadFromDisk('node_modules/@vladmandic/face-api/model');
  const photo = tf.node.decodeImage(fs.readFileSync('portrait.png'), 3);
  const options = new faceapi.TinyFaceDetectorOptions();
  const face = await faceapi.detectSingleFace(photo, options).withFaceLandmarks().withFaceDescriptor();
  const { x, y, width, height } = face.detection.box;
  const landmarks = face.landmarks.positions.flatMap((point) => [point.x, point.y]);
  console.log(JSON.stringify({ box: [x, y, width, height], landmarks, descriptor: [...face.descriptor] }));
}

main();
