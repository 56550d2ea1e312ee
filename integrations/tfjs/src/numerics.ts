// Finding the layer whose result overflows, and keeping a layer in float32.

import { inFullPrecision, type Value, withRangeChecks } from '@sinter/core';
import { settings } from '@sinter/runtime';
import type { Tensor } from '@tensorflow/tfjs-core';
import { currentEngines } from './engines.js';
import { type Layer, whenRegistered } from './layers/classes.js';

interface AppliedLayer extends Layer {
  apply(...given: unknown[]): Tensor | Tensor[];
}

/** The innermost layer that is being applied. */
let currentLayer: string | undefined;

/** Every layer, a user's too, goes through the `apply` of the class that they all extend. */
export function trackLayers(): void {
  whenRegistered<object>('Dense', (dense) => {
    const base = Object.getPrototypeOf(dense) as AppliedLayer;
    const { apply } = base;
    base.apply = function (this: AppliedLayer, ...given) {
      const outer = currentLayer;
      currentLayer = this.name;
      try {
        return apply.apply(this, given);
      } finally {
        currentLayer = outer;
      }
    };
  });
}

/** A kernel's results, as `keepFloat32` and the setting `checkRange` make them. */
export function withNumerics(kernel: string, inputs: Readonly<Record<string, Value>>, lowered: Value[]): Value[] {
  const results = currentEngines().exact ? inFullPrecision(Object.values(inputs), lowered) : lowered;
  if (!settings().checkRange) return results;
  const label = currentLayer === undefined ? kernel : `The layer '${currentLayer}' (${kernel})`;
  return withRangeChecks(label, Object.values(inputs), results);
}
