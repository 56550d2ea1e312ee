// Trains a 3D U-Net in float16 to find a ball in a noisy volume, where a box of the same brightness distracts it.
//
//   node examples/dist/unet3d.js [--steps 300] [--side 32] [--batch 4] [--width 16] [--save FILE]

import { parseArgs } from 'node:util';
import * as sn from '@sinter/tensor';

const { values: flags } = parseArgs({
  options: {
    steps: { type: 'string', default: '300' },
    side: { type: 'string', default: '32' },
    batch: { type: 'string', default: '4' },
    width: { type: 'string', default: '16' },
    save: { type: 'string' },
  },
});
const [steps, side, batch, width] = [flags.steps, flags.side, flags.batch, flags.width].map(Number);

/** New volumes [batch, 1, side, side, side], made on the device, and for each voxel whether it is in the ball. */
function draw(): { volumes: sn.Tensor; inBall: sn.Tensor } {
  const line = sn.linspace(0, 1, side);
  const offsets = (): sn.Tensor[] =>
    [1, 2, 3].map((axis) => {
      const centres = sn.random.uniform([batch, 1, 1, 1], { low: 0.2, high: 0.8 });
      return sn.abs(sn.sub(sn.reshape(line, [1, 1, 1, 1].with(axis, side)), centres));
    });
  const inBall = sn.less(sn.sqrt(offsets().map(sn.square).reduce(sn.add)), 0.3);
  const inBox = sn.less(offsets().reduce(sn.maximum), 0.12);
  const clean = sn.cast(sn.maximum(inBall, inBox), 'float32');
  return { volumes: sn.unsqueeze(sn.add(clean, sn.random.normal(clean.shape, { std: 0.5 })), 1), inBall };
}

const convolve = (inputs: number, outputs: number): sn.nn.Layer[] => [
  new sn.nn.Conv3d(inputs, outputs, 3, { padding: 1, bias: false }),
  new sn.nn.InstanceNorm(outputs, { affine: true }),
  sn.relu,
];
const block = (inputs: number, outputs: number): sn.nn.Sequential =>
  new sn.nn.Sequential(...convolve(inputs, outputs), ...convolve(outputs, outputs));

class UNet3d extends sn.nn.Module {
  down = [block(1, width), block(width, 2 * width)];
  bottom = block(2 * width, 4 * width);
  up = [width, 2 * width].map((channels) => new sn.nn.ConvTranspose3d(2 * channels, channels, 2, { stride: 2 }));
  merge = [width, 2 * width].map((channels) => block(2 * channels, channels));
  head = new sn.nn.Conv3d(width, 2, 1);

  /** Two scores for each voxel: outside the ball, and in it. */
  forward(volumes: sn.Tensor): sn.Tensor {
    const descend = (x: sn.Tensor, level: number): sn.Tensor => {
      if (level === this.down.length) return this.bottom.forward(x);
      const skip = this.down[level].forward(x);
      const coarse = descend(sn.maxPool3d(skip, 2), level + 1);
      return this.merge[level].forward(sn.concat([this.up[level].forward(coarse), skip], 1));
    };
    return this.head.forward(descend(volumes, 0));
  }
}

sn.random.seed(0);
const model = new UNet3d();
const optimizer = new sn.optim.AdamW(model, { learningRate: 5e-3, schedule: sn.optim.cosineDecay(steps) });
const scaler = new sn.optim.LossScaler();

const lossAndGradients = scaler.valueAndGrad((net: UNet3d, { volumes, inBall }: ReturnType<typeof draw>) =>
  sn.autocast('fp16', () => sn.crossEntropy(net.forward(volumes), sn.cast(inBall, 'int32'))),
);
const step = sn.compile(() => {
  const [loss, gradients] = lossAndGradients(model, draw());
  scaler.step(optimizer, gradients);
  return loss;
});

for (let i = 1; i <= steps; i++) {
  using loss = step();
  if (i === 1 || i === steps || i % 50 === 0) console.log(`step ${i}: loss ${(await loss.item()).toFixed(4)}`);
}

const dice = await sn.scope(() => {
  const { volumes, inBall } = draw();
  const [found, wanted] = [sn.argmax(model.eval().forward(volumes), 1), inBall].map((x) => sn.cast(x, 'float32'));
  return sn.div(sn.mul(sn.sum(sn.mul(found, wanted)), 2), sn.sum(sn.add(found, wanted))).item();
});
console.log(`Dice score on new volumes: ${dice.toFixed(3)}; steps skipped: ${await scaler.skipped.item()}`);
if (flags.save) await sn.saveSafetensors(flags.save, model.state());
