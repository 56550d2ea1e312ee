import * as sn from '@sinter/tensor';

const { BatchNorm, Conv3d, ConvTranspose3d, Module, Sequential } = sn.nn;

/** Four levels of two 3 × 3 × 3 convolutions with batch norm and ReLU, from 32 to 256 channels. */
export class UNet3d extends Module {
  readonly down;
  readonly up;
  readonly merge;
  readonly head;

  constructor(tiny: boolean, options: sn.nn.LayerOptions) {
    super();
    const widths = [0, 1, 2, 3].map((level) => (tiny ? 2 : 32) << level);
    const rising = widths.slice(0, -1).reverse();
    const half = (inputs: number, outputs: number) => [
      new Conv3d(inputs, outputs, 3, { ...options, padding: 1 }),
      new BatchNorm(outputs, options),
      sn.relu,
    ];
    const block = (inputs: number, outputs: number) =>
      new Sequential(...half(inputs, outputs), ...half(outputs, outputs));
    this.down = widths.map((width, level) => block(widths[level - 1] ?? 1, width));
    this.up = rising.map((width) => new ConvTranspose3d(2 * width, width, 2, { ...options, stride: 2 }));
    this.merge = rising.map((width) => block(2 * width, width));
    this.head = new Conv3d(widths[0], 3, 1, options);
  }

  forward(volumes: sn.Tensor): sn.Tensor {
    const skips: sn.Tensor[] = [];
    let x = this.down[0].forward(volumes);
    for (const level of this.down.slice(1)) {
      skips.unshift(x);
      x = level.forward(sn.maxPool3d(x, 2));
    }
    for (const [i, skip] of skips.entries()) x = this.merge[i].forward(sn.concat([this.up[i].forward(x), skip], 1));
    return this.head.forward(x);
  }
}
