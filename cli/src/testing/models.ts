import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { model, node, noise, onHost } from '../../../integrations/onnxruntime/src/testing/models.js';
import { emptyFolder } from './command.js';

function saved(files) {
  const folder = emptyFolder();
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return join(folder, Object.keys(files)[0]);
}

/** A convolution, and then a node that Sinter leaves to the CPU provider. `edit` may change the file's bytes. */
export function onnxFile({
  dims = ['batch', 2, 'side', 'side'],
  w = noise([4, 2, 3, 3]),
  edit = (bytes) => bytes,
} = {}) {
  const nodes = [node('Conv', ['x', 'w'], 'c'), { ...onHost('c', 'y'), name: 'last\x1b[2J' }];
  return saved({ 'my model.onnx': edit(model({ inputs: { x: { type: 'float32', dims } }, constants: { w }, nodes })) });
}

/** `y` is `x` with noise on it, and `r` has none. */
export function noisyFile() {
  const nodes = [node('RandomNormalLike', 'x', 'n'), node('Add', ['x', 'n'], 'y'), node('Relu', 'x', 'r')];
  return saved({
    'noisy.onnx': model({ inputs: { x: { type: 'float32', dims: ['a', 'b'] } }, nodes, outputs: ['y', 'r'] }),
  });
}

const WEIGHTS = Float32Array.from({ length: 16 }, (_, i) => Math.sin(i + 1));

const tfjsFile = (modelTopology, name, weights) =>
  saved({
    'model.json': JSON.stringify({
      modelTopology,
      weightsManifest: [{ paths: ['weights.bin'], weights: [{ name, shape: [8, 2], dtype: 'float32' }] }],
    }),
    'weights.bin': weights,
  });

export function layersFile({ units = 2, weights = WEIGHTS, activation = 'tanh' } = {}) {
  const config = { name: 'dense', units, use_bias: false, activation, batch_input_shape: [null, 8] };
  return tfjsFile({ class_name: 'Sequential', config: [{ class_name: 'Dense', config }] }, 'dense/kernel', weights);
}

export function graphFile() {
  const attr = { dtype: { type: 'DT_FLOAT' }, shape: { shape: { dim: [{ size: '-1' }, { size: '8' }] } } };
  const nodes = [
    { name: 'x', op: 'Placeholder', attr },
    { name: 'w', op: 'Const' },
    { name: 'y', op: 'MatMul', input: ['x', 'w'] },
  ];
  return tfjsFile({ node: nodes, versions: { producer: 1 } }, 'w', WEIGHTS);
}
