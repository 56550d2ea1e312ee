// Random weights that behave like trained ones. Each batch norm gets about the statistics that its input really has,
// so activations stay near 1 at any depth.

import type { Architecture, HostTensor, Layers, Model } from './model.js';
import { Random } from './random.js';
import { resnet } from './resnet.js';

/** The estimated distribution of one channel. */
interface Moments {
  readonly mean: number;
  readonly variance: number;
}

/** The moments of max(x, 0) for a normal x. */
function rectified({ mean, variance }: Moments): Moments {
  const spread = Math.sqrt(variance);
  const z = mean / spread;
  const density = Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI);
  const positive = (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (z + 0.044715 * z ** 3))) / 2;
  const first = mean * positive + spread * density;
  const second = (mean * mean + variance) * positive + mean * spread * density;
  return { mean: first, variance: Math.max(second - first * first, 1e-4) };
}

function weighted(inputs: readonly Moments[], filter: Float32Array): Moments {
  const taps = filter.length / inputs.length;
  let [mean, variance] = [0, 0];
  for (let channel = 0; channel < inputs.length; channel++) {
    const input = inputs[channel];
    for (let at = channel * taps; at < (channel + 1) * taps; at++) {
      mean += filter[at] * input.mean;
      variance += filter[at] * filter[at] * input.variance;
    }
  }
  return { mean, variance };
}

export function seededModel(architecture: Architecture, seed = 1): Model {
  const random = new Random(seed);
  const weights = new Map<string, HostTensor>();
  const vector = (name: string, data: Float32Array): Float32Array => {
    weights.set(name, { shape: [data.length], data });
    return data;
  };

  function contraction(inputs: readonly Moments[], name: string, outputs: number, window: number[]): Moments[] {
    const fanIn = window.reduce((total, size) => total * size, inputs.length);
    const limit = Math.sqrt(6 / fanIn);
    const data = random.array(outputs * fanIn, -limit, limit);
    weights.set(`${name}.weight`, { shape: [outputs, inputs.length, ...window], data });
    return Array.from({ length: outputs }, (_, k) => weighted(inputs, data.subarray(k * fanIn, (k + 1) * fanIn)));
  }

  const layers: Layers<readonly Moments[]> = {
    conv: (x, name, { filters, size }) => contraction(x, name, filters, [size, size]),
    batchNorm(x, name, endsBranch) {
      vector(
        `${name}.running_mean`,
        Float32Array.from(x, ({ mean }) => mean),
      );
      vector(
        `${name}.running_var`,
        Float32Array.from(x, ({ variance }) => variance),
      );
      const typical = endsBranch ? 0.25 : 1;
      const scale = vector(`${name}.weight`, random.array(x.length, 0.6 * typical, 1.2 * typical));
      const offset = vector(`${name}.bias`, random.array(x.length, -0.2 * typical, 0.5 * typical));
      return x.map((_, channel) => ({ mean: offset[channel], variance: scale[channel] ** 2 }));
    },
    relu: (x) => x.map(rectified),
    add: (a, b) => a.map(({ mean, variance }, i) => ({ mean: mean + b[i].mean, variance: variance + b[i].variance })),
    // Neighbouring pixels are alike, so the largest of nine is less than one deviation above the mean.
    maxPool: (x) => x.map(({ mean, variance }) => ({ mean: mean + 0.7 * Math.sqrt(variance), variance })),
    globalAveragePool: (x) => x,
    linear(x, name, outputs) {
      vector(`${name}.bias`, random.array(outputs, -0.1, 0.1));
      return contraction(x, name, outputs, []);
    },
  };
  resnet(architecture, layers, new Array<Moments>(3).fill({ mean: 0, variance: 1 }));
  return { architecture, weights };
}
