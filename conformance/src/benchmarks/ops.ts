// Single ops on seeded operands, as works.py has them. Images are channels-last, so that each op is a step by itself.

import { type Precision, type Shape, sizeOf } from '@sinter/core';
import * as sn from '@sinter/tensor';
import type { Job } from './benchmark.js';
import { DTYPES, uploaded } from './models.js';
import { noise } from './noise.js';
import { compiledJob } from './tensor-jobs.js';

const layout = 'channels-last';

/** An odd filter keeps the image's size, and an even one strides by its own. */
function conv(x: sn.Tensor, w: sn.Tensor): sn.Tensor {
  const size = w.shape[1];
  const geometry = size % 2 ? { padding: size >> 1 } : { stride: size };
  return (x.shape.length === 5 ? sn.conv3d : sn.conv2d)(x, w, { ...geometry, layout });
}

const pulledBack = (f: (x: sn.Tensor) => sn.Tensor, at: sn.Tensor, dy: sn.Tensor): sn.Tensor =>
  sn.grad((x: sn.Tensor) => sn.sum(sn.mul(f(x), dy)))(at);

const OPS = {
  matmul: (a, b) => sn.matmul(a, b),
  add_relu: (a, b) => sn.relu(sn.add(a, b)),
  bias_gelu: (x, bias) => sn.gelu(sn.add(x, bias)),
  sum_rows: (x) => sn.sum(x, [1]),
  sum_columns: (x) => sn.sum(x, [0]),
  mean_square: (x) => sn.mean(sn.square(x)),
  layer_norm: (x, weight, bias) => sn.layerNorm(x, { weight, bias }),
  softmax: (x) => sn.softmax(x),
  conv,
  conv_data: (x, w, dy) => pulledBack((input) => conv(input, w), x, dy),
  conv_filter: (x, w, dy) => pulledBack((filter) => conv(x, filter), w, dy),
  batch_norm: (x, mean, spread) => sn.batchNorm(x, mean, sn.exp(spread), { layout }),
  average_pool: (x) => sn.avgPool2d(x, 3, { stride: 2, layout }),
  max_pool: (x) => sn.maxPool2d(x, 3, { stride: 2, layout }),
  lrn: (x) => sn.lrn(x, 5, { alpha: 1, layout }),
} satisfies Record<string, (...operands: sn.Tensor[]) => sn.Tensor>;

export interface OpWork {
  readonly op: keyof typeof OPS;
  readonly shapes: readonly Shape[];
  readonly precision: Precision;
  /** How many runs are queued for one timing, so that the wait for the GPU counts for little. */
  readonly burst?: number;
}

/** The operands stay the same, as PyTorch's do: a library's kernel in a CUDA graph cannot be given other addresses. */
export function opJob({ op, shapes, precision, burst }: OpWork): Job {
  const operands = shapes.map((shape, i) => uploaded(noise(sizeOf(shape), 100 + i), shape, DTYPES[precision]));
  return compiledJob(OPS[op], [operands], { burst });
}
