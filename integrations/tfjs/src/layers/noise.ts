import { dropoutMask, gaussianNoise, type Shape, type Value } from '@sinter/core';
import { add, mul, type Tensor } from '@tensorflow/tfjs-core';
import type { KernelContext } from '../kernel.js';
import type { Layer } from './classes.js';
import type { Helper } from './helper.js';
import { runAsKernel } from './operation.js';

interface RateLayer extends Layer {
  readonly rate: number;
}

interface DropoutLayer extends RateLayer {
  readonly seed?: number | null;
  getNoiseShape(x: Tensor): number[] | null | undefined;
}

interface AlphaDropoutLayer extends RateLayer {
  _getNoiseShape(x: Tensor): number[];
}

/** As in tfjs, a seed gives the same numbers at every call. The key is data, so a new one needs no new program. */
export const keyFor = (context: KernelContext, seed?: number | null): Value =>
  context.data(new Uint32Array(Float64Array.of(seed ?? Math.random()).buffer), [2], 'uint32');

/** 0 with the probability `rate`, and otherwise `kept`. It is made on the device. */
export const maskOf = (shape: Shape, rate: number, seed?: number | null, kept = 1 / (1 - rate)): Tensor =>
  runAsKernel('SinterDropoutMask', {}, (_, context) => [
    dropoutMask(keyFor(context, seed), shape, context.scalar(rate), context.scalar(kept)),
  ])[0];

const noiseOf = (shape: Shape, deviation: number): Tensor =>
  mul(runAsKernel('SinterGaussianNoise', {}, (_, context) => [gaussianNoise(keyFor(context), shape)])[0], deviation);

export const drops = (rate: number): boolean => rate > 0 && rate < 1;

/** A helper for a layer that adds noise in training and otherwise does nothing. */
const noiseHelper = <Kind extends Layer>(
  name: string,
  className: string,
  perturb: (layer: Kind, x: Tensor) => Tensor,
): Helper<Kind> => ({
  name,
  classes: [className],
  anyOrder: true,
  declines: () => undefined,
  run(layer, x, options) {
    layer.invokeCallHook(x, options);
    return options.training ? perturb(layer, x) : x;
  },
});

const dropout = noiseHelper<DropoutLayer>('dropout', 'Dropout', (layer, x) =>
  drops(layer.rate) ? mul(x, maskOf(layer.getNoiseShape(x) ?? x.shape, layer.rate, layer.seed)) : x,
);

const gaussian = noiseHelper<Layer & { readonly stddev?: number }>('noise', 'GaussianNoise', ({ stddev }, x) =>
  add(x, noiseOf(x.shape, stddev ?? 1)),
);

const gaussianDropout = noiseHelper<RateLayer>('dropout', 'GaussianDropout', ({ rate }, x) =>
  drops(rate) ? mul(x, add(noiseOf(x.shape, Math.sqrt(rate / (1 - rate))), 1)) : x,
);

/** SELU's limit, negated. */
const SATURATION = 1.7580993408473766;

const alphaDropout = noiseHelper<AlphaDropoutLayer>('dropout', 'AlphaDropout', (layer, x) => {
  const { rate } = layer;
  if (!drops(rate)) return x;
  const kept = maskOf(layer._getNoiseShape(x), rate, undefined, 1);
  const gain = ((1 - rate) * (1 + rate * SATURATION ** 2)) ** -0.5;
  // tfjs sends a dropped unit to the negated limit, where Keras sends it to the limit.
  const mixed = add(mul(x, kept), mul(add(kept, -1), -SATURATION));
  return add(mul(mixed, gain), gain * SATURATION * rate);
});

export const NOISE_HELPERS = [dropout, gaussian, gaussianDropout, alphaDropout];
