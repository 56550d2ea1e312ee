// node timed-training.cjs BATCH EPOCHS [by-hand]

const [batchSize, epochs] = process.argv.slice(2).map(Number);
const tf = process.argv[4] ? require('@sinter/tfjs/node') : require('@tensorflow/tfjs-node');

const seeded = (seed) => ({ kernelInitializer: tf.initializers.glorotUniform({ seed }) });
const model = tf.sequential({
  layers: [
    tf.layers.conv2d({ inputShape: [28, 28, 1], filters: 16, kernelSize: 3, activation: 'relu', ...seeded(1) }),
    tf.layers.maxPooling2d({ poolSize: 2 }),
    tf.layers.conv2d({ filters: 32, kernelSize: 3, activation: 'relu', ...seeded(2) }),
    tf.layers.flatten(),
    tf.layers.dense({ units: 10, activation: 'softmax', ...seeded(3) }),
  ],
});
model.compile({ optimizer: 'adam', loss: 'categoricalCrossentropy' });
const xs = tf.randomUniform([16 * batchSize, 28, 28, 1], 0, 1, 'float32', 4);
const ys = tf.oneHot(tf.randomUniform([16 * batchSize], 0, 10, 'int32', 5), 10);

const ends = [performance.now()];
const callbacks = { onEpochEnd: () => void ends.push(performance.now()) };
model.fit(xs, ys, { batchSize, epochs, shuffle: false, verbose: 0, callbacks }).then(({ history }) => {
  console.log(JSON.stringify({ times: ends.slice(1).map((end, i) => end - ends[i]), result: history.loss[0] }));
});
