// Layers of well-known networks, as the steps that they compile to.

import * as s from '@sinter/core';

const tensor = (shape, dtype, role) => s.parameter({ shape, dtype }, role);
const weight = (shape, dtype) => tensor(shape, dtype, 'weight');
const number = (value, dtype = 'float32') => s.literal(value, dtype);
const samePads = (filter) => s.spatialOf(filter).map((size) => [size >> 1, size >> 1]);

const dequantized = (data, scale, zero) => s.dequantize({ data, zero: number(zero, 'int8') }, scale);
const quantized = (x, scale, zero) => s.quantize(x, number(scale), number(zero, 'int8'), 'int8');

function quantizedConvolution(shape, filter, stride = 1, hasResidual = false) {
  const weights = dequantized(weight(filter, 'int8'), weight([filter[0], 1, 1, 1], 'float32'), 0);
  const x = dequantized(tensor(shape, 'int8'), number(0.021), -128);
  const y = s.add(
    s.conv(x, weights, { pads: samePads(filter), strides: [stride, stride] }),
    weight([filter[0]], 'float32'),
  );
  if (!hasResidual) return quantized(y, 0.033, -128);
  const branch = dequantized(quantized(y, 0.033, -6), number(0.033), -6);
  return quantized(s.add(branch, dequantized(tensor(y.shape, 'int8'), number(0.027), -128)), 0.041, -128);
}

function quantizedMatmul(rows, inputs, outputs, hasGelu = false) {
  const weights = dequantized(weight([inputs, outputs], 'int8'), weight([outputs], 'float32'), 0);
  const y = s.add(
    s.matmul(dequantized(tensor([rows, inputs], 'int8'), number(0.021), 0), weights),
    weight([outputs], 'float32'),
  );
  return hasGelu ? quantized(s.gelu(y), 0.033, 0) : s.cast(y, 'float16');
}

const linear = (rows, inputs, outputs) =>
  s.add(
    s.matmul(tensor([rows, inputs], 'float16'), weight([outputs, inputs], 'float16'), { transposeB: true }),
    weight([outputs], 'float16'),
  );

function convolution(x, filter, options = { pads: samePads(filter) }) {
  return s.add(s.conv(x, weight(filter, x.dtype), options), weight([filter[0]], x.dtype));
}

function filterGradient(shape, filter, dtype, options = { pads: samePads(filter) }) {
  const x = tensor(shape, dtype);
  return s.convFilter(x, tensor(s.conv(x, weight(filter, dtype), options).shape, dtype), filter, options);
}

const depthwise = (x, size, stride = 1) => {
  const filter = [x.shape[3], size, size, 1];
  return convolution(x, filter, { pads: samePads(filter), strides: [stride, stride], groups: filter[0] });
};

const gelu = (x) => s.inFullWidth(x, (wide) => s.gelu(wide));
const silu = (x) => s.inFullWidth(x, (wide) => s.mul(wide, s.sigmoid(wide)));
const volume = (channels, dtype, side = 128) => tensor([1, side, side, side, channels], dtype);
const image = (side, channels) => tensor([32, side, side, channels], 'float16');

// biome-ignore format: a table
export const LAYERS = {
  'INT8 stem': () => quantizedConvolution([64, 224, 224, 3], [64, 7, 7, 3], 2),
  'INT8 3×3 of 64': () => quantizedConvolution([64, 56, 56, 64], [64, 3, 3, 64]),
  'INT8 3×3 of 256': () => quantizedConvolution([64, 14, 14, 256], [256, 3, 3, 256]),
  'INT8 3×3 of 512': () => quantizedConvolution([64, 7, 7, 512], [512, 3, 3, 512]),
  'INT8 256 to 64': () => quantizedConvolution([64, 56, 56, 256], [64, 1, 1, 256]),
  'INT8 1024 to 256': () => quantizedConvolution([64, 14, 14, 1024], [256, 1, 1, 1024]),
  'INT8 64 to 256, residual': () => quantizedConvolution([64, 56, 56, 64], [256, 1, 1, 64], 1, true),
  'INT8 256 to 1024, residual': () => quantizedConvolution([64, 14, 14, 256], [1024, 1, 1, 256], 1, true),
  'INT8 projections': () => quantizedMatmul(4096, 768, 2304),
  'INT8 up, GELU': () => quantizedMatmul(4096, 768, 3072, true),
  'INT8 down': () => quantizedMatmul(4096, 3072, 768),
  'GELU of 384': () => gelu(linear(100352, 96, 384)),
  'GELU of 1536': () => gelu(linear(6272, 384, 1536)),
  'GELU of 3072': () => gelu(linear(4096, 768, 3072)),
  'SiLU of 96': () => silu(convolution(image(112, 16), [96, 1, 1, 16])),
  'SiLU of 672': () => silu(convolution(image(14, 112), [672, 1, 1, 112])),
  'gate of 144': () => convolution(s.mul(image(56, 144), image(1, 144)), [24, 1, 1, 144]),
  'depthwise 7×7 of 96': () => depthwise(image(56, 96), 7),
  'depthwise 7×7 of 384': () => depthwise(image(14, 384), 7),
  'depthwise 5×5 of 672': () => silu(depthwise(image(14, 672), 5)),
  'depthwise 3×3 of 144': () => silu(depthwise(image(56, 144), 3)),
  'depthwise 3×3 of 96, strided': () => silu(depthwise(image(112, 96), 3, 2)),
  'halo, 3D': () => s.relu(convolution(volume(32, 'float16'), [32, 3, 3, 3, 32])),
  'halo, 3D in TF32': () => s.relu(convolution(volume(32, 'float32'), [32, 3, 3, 3, 32])),
  'halo, 3D of 64': () => s.relu(convolution(volume(64, 'float16', 64), [64, 3, 3, 3, 64])),
  'halo, concatenation': () =>
    convolution(s.concat([s.add(volume(32, 'float16'), weight([32], 'float16')), volume(32, 'float16')], 4), [32, 3, 3, 3, 64]),
  'halo, 3D gradient': () => filterGradient([1, 128, 128, 128, 32], [32, 3, 3, 3, 32], 'bfloat16'),
  'halo, 3D gradient of 4': () => filterGradient([1, 128, 128, 128, 4], [32, 3, 3, 3, 4], 'bfloat16'),
  'halo, gradient of a stem': () =>
    filterGradient([64, 224, 224, 3], [64, 7, 7, 3], 'bfloat16', { pads: [[3, 3], [3, 3]], strides: [2, 2] }),
  'halo, 2D gradient in TF32': () => filterGradient([128, 26, 26, 32], [64, 3, 3, 32], 'float32', {}),
};

/** The body of the step that holds a layer's contraction. */
export function stepOf(name) {
  const output = LAYERS[name]();
  const graph = { parameters: s.inOrder([output]).filter(({ op }) => op.kind === 'parameter'), outputs: [output] };
  const { steps } = s.complete(s.compileGraph(graph, 'tf32')).main.program;
  return steps.map(({ body }) => s.inflate(body)).find(s.contractionIn);
}
