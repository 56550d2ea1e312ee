// Published tfjs models with their trained weights.

import * as tf from '@tensorflow/tfjs';

export interface TrainedModel {
  /** Also the name of its data set. */
  readonly name: string;
  readonly side: number;
  /** What it wants for the pixel values 0 and 255. */
  readonly range: readonly [number, number];
  readonly dtype: 'float32' | 'int32';
  /** The nodes or layers whose values change smoothly with the input. */
  readonly smooth: readonly string[];
  /** The output that is picked from those by argmax or top-k, where a rounding error can change the winner. */
  readonly picked?: string;
}

export const BLAZEFACE: TrainedModel = {
  name: 'blazeface',
  side: 256,
  range: [-1, 1],
  dtype: 'float32',
  smooth: ['Identity', 'Identity_1', 'Identity_2', 'Identity_3'],
};

export const MOVENET: TrainedModel = {
  name: 'movenet-lightning',
  side: 192,
  range: [0, 255],
  dtype: 'int32',
  smooth: ['Sigmoid', 'Sigmoid_1', 'kpt_regress_0/conv2d_6/BiasAdd', 'kpt_offset_0/conv2d_7/BiasAdd'].map(
    (node) => `StatefulPartitionedCall/${node}`,
  ),
  picked: 'Identity',
};

export const CENTERNET: TrainedModel = {
  name: 'centernet',
  side: 512,
  range: [0, 255],
  dtype: 'float32',
  smooth: ['tower_0/keypoints', 'tower_0/wh'],
  picked: 'tower_0/detections',
};

/** Its five probabilities are near 0 and 1 and would hide an error, so the pooled features are compared too. */
export const MOBILENET_V2: TrainedModel = {
  name: 'mobilenet-v2',
  side: 224,
  range: [0, 1],
  dtype: 'float32',
  smooth: ['flatten_1', 'dense_3'],
};

/** Plain data, so that it can be sent to a worker. */
export interface TrainedFiles {
  readonly json: Uint8Array;
  readonly weights: Uint8Array;
}

export interface LoadedModel {
  /** The smooth values, and then the picked output. */
  run(image: tf.Tensor): tf.Tensor[];
  /** The picked output alone, from given smooth values. */
  pick(smooth: readonly tf.Tensor[]): tf.Tensor;
  dispose(): void;
}

/** Loads the model onto the current backend. */
export async function loadTrained({ smooth, picked }: TrainedModel, files: TrainedFiles): Promise<LoadedModel> {
  const json: tf.io.ModelJSON = JSON.parse(new TextDecoder().decode(files.json));
  const specs = tf.io.getWeightSpecs(json.weightsManifest);
  const source = tf.io.fromMemory(
    tf.io.getModelArtifactsForJSONSync(json, specs, new Uint8Array(files.weights).buffer),
  );
  if (json.format === 'graph-model') {
    const graph = await tf.loadGraphModel(source);
    return {
      run: (image) => graph.execute(image, picked ? [...smooth, picked] : [...smooth]) as tf.Tensor[],
      pick: (values) =>
        graph.execute(Object.fromEntries(smooth.map((name, i) => [name, values[i]])), picked) as tf.Tensor,
      dispose: () => graph.dispose(),
    };
  }
  const layers = await tf.loadLayersModel(source);
  const outputs = smooth.map((name) => (layers.getLayer(name).output as tf.SymbolicTensor).name);
  return {
    run: (image) => layers.execute(image, outputs) as tf.Tensor[],
    pick() {
      throw new Error('only a graph model can be run from the middle');
    },
    dispose: () => layers.dispose(),
  };
}

/** A square RGB photo as the model's input, made with tfjs's own ops on the current backend. */
export function inputOf({ side, range: [low, high], dtype }: TrainedModel, pixels: Uint8Array): tf.Tensor {
  const given = Math.sqrt(pixels.length / 3);
  return tf.tidy(() => {
    const resized = tf.image.resizeBilinear(tf.tensor4d(pixels, [1, given, given, 3], 'int32'), [side, side]);
    return resized
      .mul((high - low) / 255)
      .add(low)
      .cast(dtype);
  });
}
