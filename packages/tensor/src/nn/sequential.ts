import { invalid, kindOf } from '@sinter/core';
import { innerScope } from '../scope.js';
import { alias, type Tensor } from '../tensor.js';
import { MEMBERS, SET_MEMBER } from './members.js';
import { Module } from './module.js';

/** A step of a `Sequential`: a module from one tensor to another, or a plain function such as `sn.relu`. */
export type Layer = (Module & { forward(x: Tensor): Tensor }) | ((x: Tensor) => Tensor);

/**
 * Layers that run one after another. Each is named by its position, so a function keeps the place that a layer such as
 * `nn.ReLU` has in PyTorch.
 *
 * @example
 * new sn.nn.Sequential(new sn.nn.Linear(784, 128), sn.relu, new sn.nn.Linear(128, 10));
 */
export class Sequential extends Module {
  /** In the order in which they run. */
  readonly layers: readonly Layer[];

  constructor(...layers: Layer[]) {
    super();
    for (const [i, layer] of layers.entries()) {
      if (typeof layer !== 'function' && !(layer instanceof Module && typeof layer.forward === 'function')) {
        invalid('Sequential', `layer ${i} must be a function or a module with forward, not ${kindOf(layer)}`);
      }
    }
    this.layers = layers;
  }

  /** The last layer's result. */
  forward(x: Tensor): Tensor {
    const through = (input: Tensor, layer: Layer): Tensor =>
      typeof layer === 'function' ? layer(input) : layer.forward(input);
    return innerScope(() => this.layers.reduce(through, alias('Sequential', x)));
  }

  /** @internal */
  override [MEMBERS](): Iterable<readonly [unknown, unknown]> {
    return [...this.layers.entries(), ...Object.entries(this).filter(([name]) => name !== 'layers')];
  }

  /** @internal */
  override [SET_MEMBER](key: unknown, member: unknown): void {
    Object.assign(typeof key === 'number' ? this.layers : this, { [String(key)]: member });
  }
}
