// The image classifiers, with their layers in the order of torchvision's.

import * as sn from '@sinter/tensor';

const { BatchNorm, Conv2d, Linear, Module, Sequential } = sn.nn;

type Options = sn.nn.LayerOptions;

/** A square convolution with no bias, padded by half its size. */
const conv = (inputs: number, outputs: number, size: number, options: sn.nn.ConvLayerOptions) =>
  new Conv2d(inputs, outputs, size, { ...options, padding: size >> 1, bias: false });

class Bottleneck extends Module {
  readonly branch;
  readonly bn3;
  readonly shortcut;

  constructor(inputs: number, width: number, outputs: number, stride: number, options: Options) {
    super();
    this.branch = new Sequential(
      conv(inputs, width, 1, options),
      new BatchNorm(width, options),
      sn.relu,
      conv(width, width, 3, { ...options, stride }),
      new BatchNorm(width, options),
      sn.relu,
      conv(width, outputs, 1, options),
    );
    this.bn3 = new BatchNorm(outputs, options);
    this.shortcut =
      inputs === outputs
        ? undefined
        : new Sequential(conv(inputs, outputs, 1, { ...options, stride }), new BatchNorm(outputs, options));
  }

  forward(x: sn.Tensor): sn.Tensor {
    return sn.relu(sn.add(this.bn3.forward(this.branch.forward(x)), this.shortcut?.forward(x) ?? x));
  }
}

export function resNet50(tiny: boolean, options: Options): sn.nn.Sequential {
  const [depths, width, classes] = tiny ? [[2], 4, 10] : [[3, 4, 6, 3], 64, 1000];
  const blocks: Bottleneck[] = [];
  let channels = 64;
  for (const [stage, depth] of depths.entries()) {
    for (let i = 0; i < depth; i++) {
      blocks.push(new Bottleneck(channels, width << stage, 256 << stage, stage > 0 && i === 0 ? 2 : 1, options));
      channels = 256 << stage;
    }
  }
  return new Sequential(
    conv(3, 64, 7, { ...options, stride: 2 }),
    new BatchNorm(64, options),
    sn.relu,
    (x) => sn.maxPool2d(x, 3, { stride: 2, padding: 1 }),
    ...blocks,
    (x) => sn.mean(x, [2, 3]),
    new Linear(channels, classes, options),
  );
}

const clipped = (inputs: number, outputs: number, size: number, options: sn.nn.ConvLayerOptions) =>
  new Sequential(conv(inputs, outputs, size, options), new BatchNorm(outputs, { dtype: options.dtype }), sn.relu6);

class InvertedResidual extends Module {
  readonly branch;
  readonly adds: boolean;

  constructor(inputs: number, outputs: number, expansion: number, stride: number, options: Options) {
    super();
    const width = inputs * expansion;
    this.branch = new Sequential(
      ...(expansion > 1 ? [clipped(inputs, width, 1, options)] : []),
      clipped(width, width, 3, { ...options, stride, groups: width }),
      conv(width, outputs, 1, options),
      new BatchNorm(outputs, options),
    );
    this.adds = stride === 1 && inputs === outputs;
  }

  forward(x: sn.Tensor): sn.Tensor {
    const y = this.branch.forward(x);
    return this.adds ? sn.add(x, y) : y;
  }
}

/** For each stage: the expansion, the channels, the number of blocks and the first one's stride. */
const STAGES = [
  [1, 16, 1, 1],
  [6, 24, 2, 2],
  [6, 32, 3, 2],
  [6, 64, 4, 2],
  [6, 96, 3, 1],
  [6, 160, 3, 2],
  [6, 320, 1, 1],
];
const TINY_STAGES = [
  [1, 8, 1, 1],
  [6, 8, 2, 2],
  [6, 8, 1, 2],
];

export function mobileNetV2(tiny: boolean, options: Options): sn.nn.Sequential {
  let channels = tiny ? 8 : 32;
  const layers: sn.nn.Layer[] = [clipped(3, channels, 3, { ...options, stride: 2 })];
  for (const [expansion, outputs, depth, stride] of tiny ? TINY_STAGES : STAGES) {
    for (let i = 0; i < depth; i++) {
      layers.push(new InvertedResidual(channels, outputs, expansion, i === 0 ? stride : 1, options));
      channels = outputs;
    }
  }
  return new Sequential(
    ...layers,
    clipped(channels, 1280, 1, options),
    (x) => sn.mean(x, [2, 3]),
    new Linear(1280, tiny ? 10 : 1000, options),
  );
}

export function mnistConvnet(tiny: boolean, options: Options): sn.nn.Sequential {
  const [width, features] = tiny ? [2, 16] : [32, 9216];
  return new Sequential(
    new Conv2d(1, width, 3, options),
    sn.relu,
    new Conv2d(width, 2 * width, 3, options),
    sn.relu,
    (x) => sn.reshape(sn.maxPool2d(x, 2), [-1, features]),
    new Linear(features, 128, options),
    sn.relu,
    new Linear(128, 10, options),
  );
}
