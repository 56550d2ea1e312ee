import * as core from '@sinter/core';
import { invalid, type Value } from '@sinter/core';
import { checkBounds } from '../bounds.js';
import { add, concat, div, minimum, sqrt, sum } from '../ops/index.js';
import { beside, onEachDevice } from '../placement.js';
import { record, recordOn } from '../record.js';
import { innerScope } from '../scope.js';
import type { Tensor } from '../tensor.js';
import type { Plain } from '../tree.js';
import { mapTree } from '../tree.js';
import { distinctGradients } from './named.js';

/** A vector with one number for each gradient, on the device of the first. */
export function measureEach(op: string, gradients: object, measure: (gradient: Value) => Value): Tensor {
  const all = distinctGradients(op, gradients);
  if (all.length === 0) invalid(op, 'there are no gradients');
  return concat(
    all.map((each) =>
      beside(
        recordOn(op, each, (value) => core.reshape(measure(value), [1])),
        all[0],
      ),
    ),
  );
}

/** Each gradient times a scalar, which is applied in 32 bits or more. */
export function scaleEach<Tree>(op: string, gradients: Tree, factor: Tensor): Tree {
  const factorFor = onEachDevice([factor]);
  const scaled = (gradient: Tensor, [by] = factorFor(gradient)): Tensor =>
    record(op, [gradient], (from) =>
      core.inFullWidth(from.tensor(gradient), (wide) => core.mul(wide, core.cast(from.tensor(by), wide.dtype))),
    );
  const results = new Map(distinctGradients(op, gradients).map((gradient) => [gradient, scaled(gradient)]));
  return mapTree(gradients, (gradient) => results.get(gradient) as Tensor);
}

const normOf = (op: string, gradients: object): Tensor =>
  sqrt(sum(measureEach(op, gradients, (gradient) => core.sum(core.square(core.cast(gradient, 'float32'))))));

/** The Euclidean norm of all gradients taken together, as a float32 scalar. */
export const globalNorm = (gradients: object): Tensor => innerScope(() => normOf('globalNorm', gradients));

/**
 * The gradients, all scaled by one factor so that their `globalNorm` is at most `maxNorm`, as by PyTorch's
 * `clip_grad_norm_`. Gradients that are not finite stay so, and a `LossScaler` still sees them.
 */
export function clipByNorm<Tree extends object>(gradients: Tree, maxNorm: number): Plain<Tree> {
  checkBounds('clipByNorm', 'more than zero', { maxNorm });
  return innerScope(() => {
    const factor = minimum(div(maxNorm, add(normOf('clipByNorm', gradients), 1e-6)), 1);
    return scaleEach('clipByNorm', gradients, factor) as Plain<Tree>;
  });
}
