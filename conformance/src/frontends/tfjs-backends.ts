import * as tf from '@tensorflow/tfjs';

export type SinterTfjs = typeof import('@sinter/tfjs');

/** Loads Sinter's backend, and makes sure that tfjs runs on it. */
export async function openSinter(): Promise<SinterTfjs> {
  const sinter = await import('@sinter/tfjs');
  await tf.ready();
  if (tf.getBackend() !== 'sinter') throw new Error(`tfjs chose the backend '${tf.getBackend()}'`);
  return sinter;
}

/** Runs `work` on tfjs's cpu backend in this thread. It must make its own tensors. */
export async function onCpuBackend<Result>(work: () => Promise<Result>): Promise<Result> {
  const isTest = tf.env().getBool('IS_TEST');
  // This drops the banner that recommends tfjs-node.
  tf.env().set('IS_TEST', true);
  await tf.setBackend('cpu');
  try {
    return await work();
  } finally {
    await tf.setBackend('sinter');
    tf.env().set('IS_TEST', isTest);
  }
}

/** Copies tensors to the host now, and gives a function that makes them anew on the backend that is current then. */
export function portable(tensors: readonly tf.Tensor[]): () => tf.Tensor[] {
  const copies = tensors.map((tensor) => ({ data: tensor.dataSync(), shape: tensor.shape, dtype: tensor.dtype }));
  return () => copies.map(({ data, shape, dtype }) => tf.tensor(data, shape, dtype));
}
