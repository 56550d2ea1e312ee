// The tensor API: a 3D U-Net on a window that slides over a volume, with its scores summed in place.

import * as sn from '@sinter/tensor';
import { seed } from '../../benchmarks/models.js';
import { UNet3d } from '../../benchmarks/networks/unet.js';
import { noise } from '../../benchmarks/noise.js';
import type { Job, Parity } from '../job.js';
import { errorOf, type Outputs, type Sample, type Service, type Subject } from '../subject.js';
import { exactly, readAndDispose, usageFromNow } from './tensor.js';

/** The window has six places along each axis. */
const FULL = { side: 184, window: 64, stride: 24 };
const TINY = { side: 13, window: 8, stride: 1 };
const PLACES = 6;
const CLASSES = 3;

type Corner = readonly [number, number, number];

/** Calls `copy` with where each row of the window starts in the volume and in the window. */
function eachRow({ side, window }: typeof FULL, [z, y, x]: Corner, copy: (outer: number, inner: number) => void): void {
  for (let row = 0; row < window ** 2; row++) {
    copy(((z + Math.floor(row / window)) * side + y + (row % window)) * side + x, row * window);
  }
}

export function volumeSubject({ count, tiny }: Job): Subject {
  const sizes = tiny ? TINY : FULL;
  const { side, window, stride } = sizes;
  const voxels = noise(side ** 3, 1);
  const requests = Array.from({ length: count }, (_, request) => {
    const along = (axis: number): number => stride * (Math.floor(request / PLACES ** (2 - axis)) % PLACES);
    const corner: Corner = [along(0), along(1), along(2)];
    return { shape: `at ${corner}`, size: 1, corner };
  });

  function croppedOnHost(corner: Corner): sn.Tensor {
    const patch = new Float32Array(window ** 3);
    eachRow(sizes, corner, (outer, inner) => patch.set(voxels.subarray(outer, outer + window), inner));
    return sn.tensor(patch, [1, 1, window, window, window]);
  }

  function placedOnHost(scores: Float32Array, corner: Corner): Float32Array {
    const whole = new Float32Array(CLASSES * side ** 3);
    for (let channel = 0; channel < CLASSES; channel++) {
      const own = scores.subarray(channel * window ** 3);
      eachRow(sizes, corner, (outer, inner) =>
        whole.set(own.subarray(inner, inner + window), channel * side ** 3 + outer),
      );
    }
    return whole;
  }

  async function create(): Promise<Service> {
    const network = sn.scope(() => seed(new UNet3d(tiny, {}))).eval();
    const segment = sn.compile((patch: sn.Tensor) => network.forward(patch));
    const volume = sn.tensor(voxels, [1, 1, side, side, side]);
    const total = sn.scope(() => sn.variable(sn.zeros([1, CLASSES, side, side, side])));

    function scoresAt(corner: Corner): sn.Tensor {
      const scores = segment(corner.reduce((x, start, axis) => sn.slice(x, 2 + axis, start, start + window), volume));
      const margins = corner.map((start): [number, number] => [start, side - window - start]);
      total.assign(sn.add(total, sn.pad(scores, [[0, 0], [0, 0], ...margins])));
      return scores;
    }
    const run = (request: number): Promise<Outputs> =>
      readAndDispose([sn.scope(() => scoresAt(requests[request].corner))]);

    /** The reference crops and places on the host. The sum is checked by adding one more window to zeros. */
    async function parity(samples: readonly Sample[]): Promise<Parity> {
      const errors: number[] = [];
      for (const { request, outputs } of samples) {
        const { corner } = requests[request];
        const [scores] = await exactly((patch) => [network.forward(patch)], [croppedOnHost(corner)]);
        sn.scope(() => void total.assign(sn.zerosLike(total)));
        await run(request);
        const sum = (await total.data()) as Float32Array;
        errors.push(await errorOf([...outputs, sum], [scores, placedOnHost(scores, corner)]));
      }
      return { error: Math.max(...errors) };
    }
    return { run, usage: usageFromNow(), parity };
  }
  return { requests, create };
}
