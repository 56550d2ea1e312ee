// One seeded ResNet behind each frontend, from host to host. Each frontend is imported only when it is asked for.

import { seededImages } from '../dist/models/images.js';
import { seededModel } from '../dist/models/seeded.js';

export const FRONTENDS = ['tensor', 'tfjs', 'onnxruntime'];

export const ON_REFERENCE = process.env.SINTER_DEVICE === 'cpu';

/** The reference device gets one that it can run in milliseconds. */
const ARCHITECTURE = ON_REFERENCE
  ? { block: 'basic', depths: [1], width: 2, classes: 10, side: 8 }
  : { block: 'basic', depths: [1, 1], width: 32, classes: 10, side: 64 };

export const smallModel = () => seededModel(ARCHITECTURE);

const OPENERS = {
  async tensor(model) {
    const sn = await import('@sinter/tensor');
    const { tensorFunction } = await import('../dist/models/tensor.js');
    const upload = ({ data, shape }) => sn.tensor(data, shape);
    const weights = Object.fromEntries(Array.from(model.weights, ([name, weight]) => [name, upload(weight)]));
    const classify = sn.compile(tensorFunction(model.architecture, weights));
    const jobFor = (images) => async () => {
      const logits = sn.scope(() => classify(upload(images)));
      return logits.data().finally(() => logits.dispose());
    };
    function release() {
      for (const each of [classify, ...Object.values(weights)]) each.dispose();
    }
    return { jobFor, release };
  },
  async tfjs(model) {
    await import('@sinter/tfjs');
    const tf = await import('@tensorflow/tfjs');
    const { channelsLast, layersModel } = await import('../dist/models/tfjs.js');
    const network = layersModel(model);
    if (tf.getBackend() !== 'sinter') throw new Error(`tfjs is on '${tf.getBackend()}'`);
    const jobFor = (images) => {
      const upload = channelsLast(images);
      return async () => {
        const logits = tf.tidy(() => network.predictOnBatch(upload()));
        return logits.data().finally(() => logits.dispose());
      };
    };
    return { jobFor, release: () => network.dispose() };
  },
  async onnxruntime(model, options) {
    const ort = await import('onnxruntime-node');
    const { INPUT, OUTPUT, onnxModel } = await import('../dist/models/onnx.js');
    (await import('@sinter/onnxruntime')).register(ort);
    const executionProviders = [{ name: 'sinter', strict: true, ...options }];
    const session = await ort.InferenceSession.create(onnxModel(model), { executionProviders, intraOpNumThreads: 1 });
    const jobFor = ({ data, shape }) => {
      const feeds = { [INPUT]: new ort.Tensor('float32', data, shape) };
      return async () => (await session.run(feeds))[OUTPUT].data;
    };
    return { jobFor, release: () => session.release() };
  },
};

/** Gives a function from a batch size to a job, which classifies the same images at every call. It has a `release`. */
export async function openClassifier(frontend, model = smallModel(), options = {}) {
  const { jobFor, release } = await OPENERS[frontend](model, options);
  return Object.assign((batch) => jobFor(seededImages(batch, model.architecture.side, batch)), { release });
}

/** Throws unless two results agree as two runs in TF32 must. */
export function checkAgreement(what, actual, expected) {
  const [difference, norm] = [Math.hypot(...expected.map((x, i) => x - actual[i])), Math.hypot(...expected)];
  if (!(difference <= 5e-3 * norm)) throw new Error(`${what}: the error is ${difference / norm}`);
}
