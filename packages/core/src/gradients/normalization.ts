// These compute in at least 32 bits. The scale and the offset may have a float dtype of their own.

import { accumulatorOf } from '../dtype.js';
import { square } from '../ops/arithmetic.js';
import * as plain from '../ops/batch-statistics.js';
import { mean } from '../ops/statistics.js';
import { add, cast, div, mul, rsqrt, sub } from '../primitives/elementwise.js';
import { full } from '../primitives/sources.js';
import type { Value } from '../value.js';
import { withOptionalInputs } from './hand-written.js';
import type { Gradients } from './rule.js';

type Normalization = plain.Normalization;

/** The first result of `forward` is the normalised input, and takes its dtype. */
function normalize(
  name: string,
  input: Value,
  { axes, epsilon, scale, offset }: Normalization,
  forward: (x: Value, norm: Normalization) => readonly Value[],
  backward: (dys: Gradients, x: Value, norm: Normalization) => plain.NormalizationGradients,
): readonly Value[] {
  const { dtype } = input;
  const widened = (values: Gradients): Gradients => values.map((value) => value && cast(value, accumulatorOf(dtype)));
  const operandsOf = (inputs: Gradients): [Value, Normalization] => {
    const [x, wideScale, wideOffset] = widened(inputs);
    return [x as Value, { axes, epsilon, scale: wideScale, offset: wideOffset }];
  };
  return withOptionalInputs(
    [name, axes, epsilon],
    [input, scale, offset],
    (inputs) => forward(...operandsOf(inputs)).map((y, i) => (i === 0 ? cast(y, dtype) : y)),
    (dys, inputs) => {
      const gradients = backward(widened(dys), ...operandsOf(inputs));
      return [gradients.x, gradients.scale, gradients.offset].map((d, i) => d && cast(d, (inputs[i] as Value).dtype));
    },
  );
}

/** Gives the result, the mean and the biased variance. The scale and the offset do not vary along the axes. */
export const batchNormTraining = (input: Value, normalization: Normalization): readonly Value[] =>
  normalize(
    'batchNormTraining',
    input,
    normalization,
    (x, norm) => {
      const result = plain.batchNormTraining(x, norm);
      return [result.y, result.mean, result.variance];
    },
    ([dy, dMean, dVariance], x, norm) => {
      const gradients = plain.batchNormTrainingGradients(dy ?? full(x.shape, 0, x.dtype), x, norm);
      const centre = plain.momentsInOnePass(x, norm.axes).mean;
      const count = x.size / centre.size;
      let dx = dMean ? add(gradients.x, div(dMean, count)) : gradients.x;
      if (dVariance) dx = add(dx, mul(sub(x, centre), div(dVariance, count / 2)));
      return { ...gradients, x: dx };
    },
  );

export const layerNorm = (input: Value, normalization: Normalization): Value =>
  normalize(
    'layerNorm',
    input,
    normalization,
    (x, norm) => [plain.layerNormOver(x, norm)],
    ([dy], x, norm) => plain.layerNormGradients(dy as Value, x, norm),
  )[0];

const rmsSpread = (x: Value, { axes, epsilon }: Normalization): Value =>
  rsqrt(add(mean(square(x), axes, true), epsilon));

/** It takes no offset. */
export const rmsNorm = (input: Value, normalization: Omit<Normalization, 'offset'>): Value =>
  normalize(
    'rmsNorm',
    input,
    normalization,
    (x, norm) => {
      const normal = mul(x, rmsSpread(x, norm));
      return [norm.scale ? mul(normal, norm.scale) : normal];
    },
    ([given], x, norm) => {
      const [dy, spread, { scale }] = [given as Value, rmsSpread(x, norm), norm];
      const normal = mul(x, spread);
      const dNormal = scale ? mul(dy, scale) : dy;
      return {
        x: mul(sub(dNormal, mul(normal, mean(mul(dNormal, normal), norm.axes, true))), spread),
        scale: scale && plain.sumToShape(mul(dy, normal), scale.shape),
      };
    },
  )[0];
