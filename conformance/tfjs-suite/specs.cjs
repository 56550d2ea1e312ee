// The entry of the bundle. Each require has an effect on tfjs's global registries, so the order matters.
const tf = require('@tensorflow/tfjs-core/dist/index');
require('@tensorflow/tfjs-core/dist/public/chained_ops/register_all_chained_ops');
require('@tensorflow/tfjs-core/dist/register_all_gradients');

exports.engine = tf.engine;

/** @param {string} backendName */
exports.defineSpecs = (backendName) => {
  const environment = { name: backendName, backendName, flags: {}, isDataSync: true };
  require('@tensorflow/tfjs-core/dist/jasmine_util').setTestEnvs([environment]);
  require('@tensorflow/tfjs-core/dist/tests');
};
