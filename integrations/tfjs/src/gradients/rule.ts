import { clone, reshape, sum, type Tensor, util } from '@tensorflow/tfjs-core';

/** A gradient, as `registerGradient` takes it. Those here are made of tfjs's ops, so they have gradients in turn. */
export interface Gradient<Attrs = never> {
  readonly inputsToSave?: string[];
  readonly saveAllInputs?: boolean;
  readonly outputsToSave?: boolean[];
  readonly gradFunc: (dy: Tensor, saved: Tensor[], attrs: Attrs) => Record<string, () => Tensor>;
}

export type GradientTable = Readonly<Record<string, Gradient>>;

/** Sums a gradient over the axes along which a tensor of `shape` was broadcast. */
export function unbroadcast(gradient: Tensor, shape: number[]): Tensor {
  // The backward pass disposes of a gradient when it adds another to it, so each needs a tensor of its own.
  if (util.arraysEqual(gradient.shape, shape)) return clone(gradient);
  const extra = gradient.rank - shape.length;
  const axes = gradient.shape.flatMap((_, axis) => (axis < extra || shape[axis - extra] === 1 ? [axis] : []));
  return reshape(sum(gradient, axes), shape);
}
