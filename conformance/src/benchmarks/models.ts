// The benchmarks' models with their seeded weights and inputs, as works.py has them.

import { type Precision, type Shape, sizeOf } from '@sinter/core';
import * as sn from '@sinter/tensor';
import { convNextTiny, efficientNetB0, mnistConvnet, mobileNetV2, resNet50 } from './networks/convnets.js';
import { LstmClassifier } from './networks/lstm.js';
import { Bert, Gpt2, Vit, vocabularyOf } from './networks/transformers.js';
import { UNet3d } from './networks/unet.js';
import { integers, seededWeights, signals } from './noise.js';

export type Network = sn.nn.Module & { forward(x: sn.Tensor): sn.Tensor };

interface Design {
  build(tiny: boolean, options: sn.nn.LayerOptions): Network;
  /** The shape of one row of a batch, and that of the tiny form. */
  readonly row: Shape;
  readonly tinyRow: Shape;
}

const IMAGES = { row: [3, 224, 224], tinyRow: [3, 32, 32] };

const DESIGNS = {
  resnet50: { build: resNet50, ...IMAGES },
  mobilenetv2: { build: mobileNetV2, ...IMAGES },
  convnext: { build: convNextTiny, ...IMAGES },
  efficientnet: { build: efficientNetB0, ...IMAGES },
  gpt2: { build: (...given) => new Gpt2(...given), row: [1024], tinyRow: [16] },
  vit: { build: (...given) => new Vit(...given), ...IMAGES },
  bert: { build: (...given) => new Bert(...given), row: [128], tinyRow: [12] },
  unet3d: { build: (...given) => new UNet3d(...given), row: [1, 128, 128, 128], tinyRow: [1, 8, 8, 8] },
  lstm: { build: (...given) => new LstmClassifier(...given), row: [100, 256], tinyRow: [5, 256] },
  mnist: { build: mnistConvnet, row: [1, 28, 28], tinyRow: [1, 8, 8] },
} satisfies Record<string, Design>;

export interface ModelWork {
  readonly model: keyof typeof DESIGNS;
  readonly batch: number;
  readonly precision: Precision;
  /** A small form of the same design, which the reference device can run. */
  readonly tiny?: boolean;
}

/** In 16 bits, weights and inputs have that type, as after PyTorch's `model.half()`. */
export const DTYPES = { fp32: 'float32', tf32: 'float32', fp16: 'float16', bf16: 'bfloat16' } as const;

export const networkOf = ({ model, tiny = false }: ModelWork, dtype: sn.DType): Network =>
  DESIGNS[model].build(tiny, { dtype });

export const uploaded = (data: Float32Array, shape: Shape, dtype: sn.DType): sn.Tensor =>
  sn.scope(() => sn.cast(sn.tensor(data, shape), dtype));

/** Without this factor on its norms' scales, EfficientNet's gates leave nothing of the input in its result. */
export const gainOf = ({ model }: ModelWork): number => (model === 'efficientnet' ? 1.15 : 1);

export function seed(network: Network, gain = 1): Network {
  const state = Object.fromEntries(Object.entries(network.state()).filter(([, { dtype }]) => dtype.includes('float')));
  sn.scope(() => {
    for (const [name, data] of seededWeights(state, gain)) {
      state[name].assign(uploaded(data, state[name].shape, state[name].dtype));
    }
  });
  return network;
}

const shapeOf = ({ model, batch, tiny }: ModelWork): Shape => [batch, ...DESIGNS[model][tiny ? 'tinyRow' : 'row']];

/** The references are of the seed 1. */
export function inputOf(work: ModelWork, dtype: sn.DType, seed: number): sn.Tensor {
  const shape = shapeOf(work);
  const takesTokens = work.model === 'bert' || work.model === 'gpt2';
  if (takesTokens) return sn.tensor(integers(sizeOf(shape), seed, work.tiny ? 100 : 30_000), shape);
  return uploaded(signals(shape, seed), shape, dtype);
}

/** A class for each token, for each voxel, or for each row of the batch. */
export function labelsOf(work: ModelWork, seed: number): sn.Tensor {
  const { model, batch, tiny = false } = work;
  const labels = (shape: Shape, classes: number) => sn.tensor(integers(sizeOf(shape), 30 + seed, classes), shape);
  if (model === 'gpt2') return labels([sizeOf(shapeOf(work))], vocabularyOf(tiny));
  return model === 'unet3d' ? labels(shapeOf(work).toSpliced(1, 1), 3) : labels([batch], 10);
}
