import { SinterError } from '@sinter/core';

const INPUT_FORMATS = {
  'a TensorFlow SavedModel': 'tf_saved_model',
  'a frozen TensorFlow graph': 'tf_frozen_model',
  'a Keras HDF5 model': 'keras',
  'a Keras archive': 'keras_keras',
};

export type ForeignFormat = keyof typeof INPUT_FORMATS;

/** The error for a model that only TensorFlow itself can read. */
export function needsConversion(op: string, path: string, format: ForeignFormat): SinterError {
  const loader = format.includes('Keras') ? 'loadLayersModel' : 'loadGraphModel';
  return new SinterError(
    'UNSUPPORTED',
    `${op}: Sinter does not contain TensorFlow, so it cannot read ${format} (${path}). Convert it once with ` +
      `\`pip install tensorflowjs\` and \`tensorflowjs_converter --input_format=${INPUT_FORMATS[format]} MODEL FOLDER\`, ` +
      `then call tf.${loader}('file://FOLDER/model.json').`,
  );
}
