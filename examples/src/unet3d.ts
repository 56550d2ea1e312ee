// Trains a 3D U-Net in float16 to find a ball in a noisy volume, where a box of the same brightness distracts it. Then
// it segments a volume of twice the side, one overlapping window at a time.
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

/** New volumes [count, 1, size, size, size], made on the device, and for each voxel whether it is in the ball. */
function draw(count: number, size: number): { volumes: sn.Tensor; inBall: sn.Tensor } {
  // The shapes have the same number of voxels in a volume of any size.
  const line = sn.arange(size).div(side - 1);
  const offsets = (): sn.Tensor[] =>
    [1, 2, 3].map((axis) => {
      const centres = sn.random.uniform([count, 1, 1, 1], { low: 0.2, high: size / side - 0.2 });
      return line.reshape([1, 1, 1, 1].with(axis, size)).sub(centres).abs();
    });
  const inBall = offsets().map(sn.square).reduce(sn.add).sqrt().less(0.3);
  const inBox = offsets().reduce(sn.maximum).less(0.12);
  const noise = sn.random.normal(inBall.shape, { std: 0.5 });
  return { volumes: inBall.logicalOr(inBox).add(noise).unsqueeze(1), inBall };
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
      const coarse = descend(skip.maxPool3d(2), level + 1);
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
  sn.autocast('fp16', () => net.forward(volumes).crossEntropy(inBall.cast('int32'))),
);
const step = sn.compile(() => {
  const [loss, gradients] = lossAndGradients(model, draw(batch, side));
  scaler.step(optimizer, gradients);
  return loss;
});

for (let i = 1; i <= steps; i++) {
  using loss = step();
  if (i === 1 || i === steps || i % 50 === 0) console.log(`step ${i}: loss ${(await loss.item()).toFixed(4)}`);
}

/** The stretch of `side` voxels from `corner` on, along each spatial axis. */
const windowAt = (x: sn.Tensor, corner: sn.Tensor[]): sn.Tensor =>
  corner.reduce((part, start, i) => part.narrow(2 + i, start, side), x);

/** `x` with `patch` added from `corner` on. */
function addAt(x: sn.Tensor, patch: sn.Tensor, [start, ...rest]: sn.Tensor[], axis = 2): sn.Tensor {
  if (!start) return x.add(patch);
  return x.sliceScatter(addAt(x.narrow(axis, start, side), patch, rest, axis + 1), axis, start);
}

// The corner is data, so one program serves every window. A window counts most at its centre, where it sees most.
model.eval();
const votes = sn.variable(sn.zeros([1, 2, 2 * side, 2 * side, 2 * side]));
const voteOn = sn.compile((volume: sn.Tensor, corner: sn.Tensor) => {
  const bell = sn.linspace(-2, 2, side).square().neg().exp();
  const weights = sn.einsum('i,j,k->ijk', bell, bell, bell);
  const starts = corner.unstack();
  const scores = sn.autocast('fp16', () => model.forward(windowAt(volume, starts)));
  votes.assign(addAt(votes, scores.cast('float32').softmax(1).mul(weights), starts));
});

const dice = (found: sn.Tensor, wanted: sn.Tensor): sn.Tensor =>
  found.logicalAnd(wanted).sum().mul(2).div(found.sum().add(wanted.sum()));

const small = await sn.scope(() => {
  const { volumes, inBall } = draw(batch, side);
  return dice(model.forward(volumes).argmax(1).equal(1), inBall).item();
});
console.log(`Dice score on new volumes: ${small.toFixed(3)}; steps skipped: ${await scaler.skipped.item()}`);

const large = sn.scope(() => draw(1, 2 * side));
const starts = [0, side / 2, side];
const corners = starts.flatMap((i) => starts.flatMap((j) => starts.map((k) => [i, j, k])));
for (const corner of corners) sn.scope(() => voteOn(large.volumes, sn.tensor(corner, { dtype: 'int32' })));
const score = await sn.scope(() => dice(votes.argmax(1).equal(1), large.inBall).item());
console.log(`Dice score on a larger volume, in ${corners.length} windows: ${score.toFixed(3)}`);
if (flags.save) await sn.saveSafetensors(flags.save, model.state());
