// tfjs: a detector on each frame of a video, and then a second network on crops whose places and sizes change.

import * as tf from '@tensorflow/tfjs';
import { onCpuBackend, openSinter } from '../../frontends/tfjs-backends.js';
import { Random } from '../../models/random.js';
import type { Job } from '../job.js';
import { errorOf, type Outputs, type Sample, type Service, type Subject } from '../subject.js';
import { readAndDispose, seededTensor, usageFromNow } from './tfjs.js';

const FULL = { height: 480, width: 640, detected: 128, cropped: 64, sides: [60, 240], widths: [24, 32, 48, 64, 96] };
const TINY = { height: 24, width: 32, detected: 8, cropped: 6, sides: [5, 16], widths: [4, 6] };

type Sizes = typeof FULL;

const CROPS = 2;
const FRAMES = 4;

interface Box {
  readonly top: number;
  readonly left: number;
  readonly height: number;
  readonly width: number;
}

/** The detector's weights are not trained, so the boxes are drawn rather than decoded from its output. */
function boxOf(random: Random, { sides: [low, high], ...frame }: Sizes): Box {
  const [height, width] = [random.integer(low, high), random.integer(low, high)];
  return { top: random.integer(0, frame.height - height), left: random.integer(0, frame.width - width), height, width };
}

/** Separable convolutions, as in BlazeFace, on the current backend. Every other block halves the image. */
function networkOf(widths: readonly number[], outputs: number, seed: number): (image: tf.Tensor4D) => tf.Tensor4D {
  const random = new Random(seed);
  const filter = (shape: number[], inputs: number) => seededTensor<tf.Rank.R4>(random, shape, Math.sqrt(6 / inputs));
  const stem = filter([5, 5, 3, widths[0]], 75);
  const blocks = widths.slice(1).map((width, i) => ({
    depthwise: filter([3, 3, widths[i], 1], 18),
    pointwise: filter([1, 1, widths[i], width], widths[i]),
    bias: seededTensor(random, [width], 0.1),
  }));
  const last = widths[widths.length - 1];
  const head = filter([1, 1, last, outputs], last);
  return (image) => {
    const features = blocks.reduce(
      (x, { depthwise, pointwise, bias }, i) => {
        const spread = tf.depthwiseConv2d(x, depthwise, 1 + (i % 2), 'same');
        return tf.relu(tf.add<tf.Tensor4D>(tf.conv2d(spread, pointwise, 1, 'same'), bias));
      },
      tf.relu(tf.conv2d(image, stem, 2, 'same')),
    );
    return tf.conv2d(features, head, 1, 'same');
  };
}

function pipelineOf(sizes: Sizes): (pixels: Float32Array, boxes: readonly Box[]) => Promise<Outputs> {
  const [detector, landmarks] = [networkOf(sizes.widths, 17, 1), networkOf(sizes.widths, 8, 2)];
  const resized = (image: tf.Tensor4D, side: number) => tf.image.resizeBilinear(image, [side, side]);
  return async (pixels, boxes) => {
    const frame = tf.tensor4d(pixels, [1, sizes.height, sizes.width, 3]);
    const found = await readAndDispose([tf.tidy(() => detector(resized(frame, sizes.detected)))]);
    const marks = boxes.map(({ top, left, height, width }) =>
      tf.tidy(() => landmarks(resized(tf.slice(frame, [0, top, left, 0], [1, height, width, 3]), sizes.cropped))),
    );
    frame.dispose();
    return [...found, ...(await readAndDispose(marks))];
  };
}

export function cropsSubject({ count, tiny }: Job): Subject {
  const sizes = tiny ? TINY : FULL;
  const frames = Array.from({ length: FRAMES }, (_, seed) =>
    new Random(seed).array(sizes.height * sizes.width * 3, -1, 1),
  );
  const requests = Array.from({ length: count }, (_, request) => {
    const random = new Random(request);
    const boxes = Array.from({ length: CROPS }, () => boxOf(random, sizes));
    const shape = boxes.map(({ top, left, height, width }) => `${height}x${width} at ${top},${left}`).join(' and ');
    return { shape, size: boxes.reduce((sum, { height, width }) => sum + height * width, 0), boxes };
  });
  function runner(): Service['run'] {
    const pipeline = pipelineOf(sizes);
    return (request) => pipeline(frames[request % FRAMES], requests[request].boxes);
  }

  const parity = (samples: readonly Sample[]) =>
    onCpuBackend(async () => {
      const reference = runner();
      const errors: number[] = [];
      for (const { request, outputs } of samples) errors.push(await errorOf(outputs, await reference(request)));
      return { error: Math.max(...errors) };
    });

  async function create(): Promise<Service> {
    const sinter = await openSinter();
    return { run: runner(), usage: usageFromNow(sinter), parity };
  }
  return { requests, create };
}
