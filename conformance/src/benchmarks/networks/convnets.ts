// The image classifiers, with their layers in the order of torchvision's.

import * as sn from '@sinter/tensor';

const { BatchNorm, Conv2d, LayerNorm, Linear, Module, Sequential } = sn.nn;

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

class SqueezeExcitation extends Module {
  readonly gate;

  constructor(width: number, squeezed: number, options: Options) {
    super();
    const [down, up] = [new Conv2d(width, squeezed, 1, options), new Conv2d(squeezed, width, 1, options)];
    this.gate = new Sequential(down, sn.silu, up, sn.sigmoid);
  }

  forward(x: sn.Tensor): sn.Tensor {
    return x.mul(this.gate.forward(x.mean([2, 3]).reshape([...x.shape.slice(0, 2), 1, 1])));
  }
}

/** The expansion, the channels, the number of blocks, the first one's stride, and the window's size. */
type StageSizes = readonly [number, number, number, number, number?];

/** A network of inverted residual blocks. */
interface MobileDesign {
  readonly activation: (x: sn.Tensor) => sn.Tensor;
  readonly excites: boolean;
  readonly stages: readonly StageSizes[];
}

const activated = (
  { activation }: MobileDesign,
  [inputs, outputs, size]: readonly number[],
  options: sn.nn.ConvLayerOptions,
) => new Sequential(conv(inputs, outputs, size, options), new BatchNorm(outputs, { dtype: options.dtype }), activation);

class InvertedResidual extends Module {
  readonly branch;
  readonly adds: boolean;

  constructor(design: MobileDesign, inputs: number, sizes: StageSizes, options: Options) {
    super();
    const [expansion, outputs, , stride, size = 3] = sizes;
    const width = inputs * expansion;
    this.branch = new Sequential(
      ...(expansion > 1 ? [activated(design, [inputs, width, 1], options)] : []),
      activated(design, [width, width, size], { ...options, stride, groups: width }),
      ...(design.excites ? [new SqueezeExcitation(width, inputs >> 2, options)] : []),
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

const MOBILENET_STAGES: readonly StageSizes[] = [
  [1, 16, 1, 1],
  [6, 24, 2, 2],
  [6, 32, 3, 2],
  [6, 64, 4, 2],
  [6, 96, 3, 1],
  [6, 160, 3, 2],
  [6, 320, 1, 1],
];
const EFFICIENTNET_STAGES: readonly StageSizes[] = [
  [1, 16, 1, 1, 3],
  [6, 24, 2, 2, 3],
  [6, 40, 2, 2, 5],
  [6, 80, 3, 2, 3],
  [6, 112, 3, 1, 5],
  [6, 192, 4, 2, 5],
  [6, 320, 1, 1, 3],
];
const TINY_STAGES: readonly StageSizes[] = [
  [1, 8, 1, 1],
  [6, 8, 2, 2],
  [6, 8, 1, 2],
];

function mobileNetwork(design: MobileDesign, tiny: boolean, options: Options): sn.nn.Sequential {
  let channels = tiny ? 8 : 32;
  const layers: sn.nn.Layer[] = [activated(design, [3, channels, 3], { ...options, stride: 2 })];
  for (const [expansion, outputs, count, stride, size] of tiny ? TINY_STAGES : design.stages) {
    for (let i = 0; i < count; i++) {
      layers.push(new InvertedResidual(design, channels, [expansion, outputs, 1, i === 0 ? stride : 1, size], options));
      channels = outputs;
    }
  }
  return new Sequential(
    ...layers,
    activated(design, [channels, 1280, 1], options),
    (x) => sn.mean(x, [2, 3]),
    new Linear(1280, tiny ? 10 : 1000, options),
  );
}

export const mobileNetV2 = (tiny: boolean, options: Options): sn.nn.Sequential =>
  mobileNetwork({ activation: sn.relu6, excites: false, stages: MOBILENET_STAGES }, tiny, options);

export const efficientNetB0 = (tiny: boolean, options: Options): sn.nn.Sequential =>
  mobileNetwork({ activation: sn.silu, excites: true, stages: EFFICIENTNET_STAGES }, tiny, options);

const alongChannels = (...layers: sn.nn.Layer[]) =>
  new Sequential(
    (x) => x.transpose([0, 2, 3, 1]),
    ...layers,
    (x) => x.transpose([0, 3, 1, 2]),
  );

const layerNorm = (width: number, options: Options) => new LayerNorm(width, { ...options, epsilon: 1e-6 });

class ConvNextBlock extends Module {
  readonly scale;
  readonly branch;

  constructor(width: number, options: Options) {
    super();
    this.scale = sn.scope(() => sn.variable(sn.zeros([width, 1, 1], options.dtype)));
    this.branch = new Sequential(
      new Conv2d(width, width, 7, { ...options, padding: 3, groups: width }),
      alongChannels(
        layerNorm(width, options),
        new Linear(width, 4 * width, options),
        (x) => sn.gelu(x),
        new Linear(4 * width, width, options),
      ),
    );
  }

  forward(x: sn.Tensor): sn.Tensor {
    return this.branch.forward(x).mul(this.scale).add(x);
  }
}

export function convNextTiny(tiny: boolean, options: Options): sn.nn.Sequential {
  const [counts, first] = tiny ? [[1, 2], 8] : [[3, 3, 9, 3], 96];
  const normed = (width: number) => alongChannels(layerNorm(width, options));
  const stages = counts.flatMap((count, stage) => {
    const width = first << stage;
    const entry =
      stage === 0
        ? [new Conv2d(3, width, 4, { ...options, stride: 4 }), normed(width)]
        : [normed(width / 2), new Conv2d(width / 2, width, 2, { ...options, stride: 2 })];
    return [...entry, ...Array.from({ length: count }, () => new ConvNextBlock(width, options))];
  });
  const last = first << (counts.length - 1);
  return new Sequential(
    ...stages,
    (x) => sn.mean(x, [2, 3]),
    layerNorm(last, options),
    new Linear(last, tiny ? 10 : 1000, options),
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
