import { checkOptions, invalid, kindOf } from '@sinter/core';
import { Linear } from './linear.js';
import { walk } from './members.js';
import { Module } from './module.js';
import { type QuantizationOptions, QuantizedLinear } from './quantized-linear.js';

/** The options of `quantizeLinears`. */
export interface QuantizeLinearsOptions extends QuantizationOptions {
  /** Whether to quantise the layer with this name, such as `blocks.0.mlp`. All, by default. */
  readonly filter?: (name: string) => boolean;
}

const OP = 'quantizeLinears';

/**
 * Replaces each `Linear` in a module by a `QuantizedLinear`, and gives their names. Their float weights are freed,
 * unless the module still holds them, as a tied embedding does.
 *
 * @example
 * sn.nn.quantizeLinears(model, { bits: 4, filter: (name) => name !== 'lm_head' });
 */
export function quantizeLinears(module: Module, options: QuantizeLinearsOptions = {}): string[] {
  if (!(module instanceof Module)) invalid(OP, `it takes a module, not ${kindOf(module)}`);
  if (module.constructor === Linear) invalid(OP, 'a layer cannot replace itself; use QuantizedLinear.from');
  checkOptions(OP, options, ['bits', 'blockSize', 'symmetric', 'filter']);
  const { filter = () => true, ...format } = options;
  if (typeof filter !== 'function') invalid(OP, `the filter must be a function, not ${kindOf(filter)}`);
  const names: string[] = [];
  const chosen = new Set<object>();
  walk(module, (layer, name) => {
    // A subclass has a forward of its own.
    if (layer.constructor !== Linear || !filter(name)) return;
    names.push(name);
    chosen.add(layer);
  });
  const before = Object.values(module.state());
  module.replaceModules((layer) => (chosen.has(layer) ? QuantizedLinear.from(layer as Linear, format) : undefined));
  const kept = new Set(Object.values(module.state()));
  for (const old of before) if (!kept.has(old)) old.dispose();
  return names;
}
