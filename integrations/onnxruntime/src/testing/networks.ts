import { floats, longs, model, node, noise, onHost } from './models.js';

/** A small residual network with an open batch size. With `mixed`, one activation needs the CPU provider. */
export function residualNetwork({ mixed = false } = {}) {
  const positive = { low: 0.5, high: 1.5 };
  const small = { low: -0.2, high: 0.2 };
  const constants = {
    stem: noise([8, 3, 3, 3], small),
    scale: noise([8], positive),
    offset: noise([8]),
    mean: noise([8]),
    variance: noise([8], positive),
    filter: noise([8, 8, 3, 3], small),
    bias: noise([8]),
    low: floats([0], []),
    high: floats([6], []),
    first: longs([0]),
    rest: longs([-1]),
    dense: noise([5, 8]),
    denseBias: noise([5]),
  };
  const nodes = [
    node('Conv', ['x', 'stem'], 'a', { pads: [1, 1, 1, 1], strides: [2, 2] }),
    node('BatchNormalization', ['a', 'scale', 'offset', 'mean', 'variance'], 'b'),
    mixed ? onHost('b', 'c') : node('Relu', 'b', 'c'),
    node('MaxPool', 'c', 'd', { kernel_shape: [3, 3], strides: [2, 2], pads: [1, 1, 1, 1] }),
    node('Conv', ['d', 'filter', 'bias'], 'e', { pads: [1, 1, 1, 1] }),
    node('Add', ['e', 'd'], 'f'),
    node('Clip', ['f', 'low', 'high'], 'g'),
    node('GlobalAveragePool', 'g', 'h'),
    // What exporters write for x.view(x.size(0), -1).
    node('Shape', 'x', 'shape'),
    node('Gather', ['shape', 'first'], 'batch'),
    node('Concat', ['batch', 'rest'], 'flat', { axis: 0 }),
    node('Reshape', ['h', 'flat'], 'i'),
    node('Gemm', ['i', 'dense', 'denseBias'], 'y', { transB: 1 }),
  ];
  return model({ inputs: { x: { type: 'float32', dims: ['batch', 3, 16, 16] } }, constants, nodes });
}

export const images = (batch) => ({ x: noise([batch, 3, 16, 16]) });
