// Engine settings for single convolutions. tfjs's ops and layers have no place for them, so they are given as a scope.

import { type EngineOptions, type EnginePolicy, engineSettingsOf, invalid } from '@sinter/core';
import { engine } from '@tensorflow/tfjs-core';
import type { Layer } from './layers/classes.js';

/** With `exact`, contractions are computed in full float32. */
type Engines = Partial<EnginePolicy> & { readonly exact?: boolean };

const NONE: Engines = {};
let current = NONE;

/** What overrides the process's settings for a convolution that is recorded now. */
export const currentEngines = (): Engines => current;

/** Belongs in the key of anything that is traced once and may hold a convolution. */
export const enginesKey = (): string => (current === NONE ? '' : JSON.stringify(current));

function within<Result>(engines: Engines, work: () => Result): Result {
  const outer = current;
  current = engines;
  try {
    return work();
  } finally {
    current = outer;
  }
}

/** Gradients are recorded after the scope has ended, so each node that `work` adds to the tape enters it again. */
function withGradients<Result>(own: Engines, work: () => Result): Result {
  const engines = { ...current, ...own };
  const tape = engine().isTapeOn() ? engine().state.activeTape : [];
  const first = tape.length;
  const result = within(engines, work);
  for (const node of tape.slice(first)) {
    const { gradient } = node;
    if (!gradient) continue;
    node.gradient = (dys) => {
      const thunks = Object.entries(within(engines, () => gradient(dys)));
      return Object.fromEntries(thunks.map(([name, thunk]) => [name, () => within(engines, thunk)]));
    };
  }
  return result;
}

/**
 * Calls `work`, which must be synchronous, with engine settings for the convolutions in it and for their gradients.
 *
 * @example
 * const y = withEngines({ algorithm: 'no-workspace' }, () => tf.conv2d(x, filter, 1, 'same'));
 */
export function withEngines<Result>(options: EngineOptions, work: () => Result): Result {
  const own = engineSettingsOf('withEngines', options);
  if (typeof work !== 'function') invalid('withEngines', 'it takes the settings and then a function');
  const result = withGradients(own, work);
  if (result instanceof Promise) invalid('withEngines', 'the function must be synchronous; for `fit`, use setEngines');
  return result;
}

interface ConfiguredLayer extends Layer {
  /** A field, so that a recorded model notices a change. */
  sinterEngines?: Engines;
}

const wrapped = new WeakSet<object>();

function configureLayer(op: string, layer: object, change: (own: Engines) => Engines): void {
  if (!layer || !('invokeCallHook' in Object(layer)) || 'layers' in layer) {
    invalid(op, 'it takes one layer, such as model.getLayer(name)');
  }
  const configured = layer as ConfiguredLayer;
  configured.sinterEngines = change(configured.sinterEngines ?? NONE);
  // A layer with a method of its own would keep its model from being recorded, so the class gets this one.
  const prototype = Object.getPrototypeOf(layer) as Layer;
  if (wrapped.has(prototype)) return;
  wrapped.add(prototype);
  const { call } = prototype;
  prototype.call = function (this: ConfiguredLayer, inputs, callOptions) {
    const work = () => call.call(this, inputs, callOptions);
    return this.sinterEngines ? withGradients(this.sinterEngines, work) : work();
  };
}

/**
 * As `withEngines` around every call of a layer, from now on. It replaces the settings that the layer was given before.
 *
 * @example
 * setEngines(model.getLayer('conv1'), { algorithm: { filterGradient: 'generated' } });
 */
export function setEngines(layer: object, options: EngineOptions): void {
  configureLayer('setEngines', layer, ({ exact }) => ({
    ...engineSettingsOf('setEngines', options),
    ...(exact && { exact }),
  }));
}

/**
 * Has a layer and its gradients computed in float32 from now on, whatever the setting `precision`. `false` undoes that.
 *
 * @example
 * keepFloat32(model.getLayer('logits'));
 */
export function keepFloat32(layer: object, keeps = true): void {
  configureLayer('keepFloat32', layer, ({ exact: _, ...own }) => (keeps ? { ...own, exact: true } : own));
}
