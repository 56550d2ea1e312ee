import { checkOptions, invalid, kindOf } from '@sinter/core';
import { Linear } from './linear.js';
import { Module, membersOf, walk } from './module.js';
import { type QuantizationOptions, QuantizedLinear } from './quantized-linear.js';
import { Sequential } from './sequential.js';

/** The options of `quantizeLinears`. */
export interface QuantizeLinearsOptions extends QuantizationOptions {
  /** Whether to quantise the layer with this name, such as `blocks.0.mlp`. All, by default. */
  readonly filter?: (name: string) => boolean;
}

const OP = 'quantizeLinears';

/** Where a layer is held. */
interface Place {
  readonly name: string;
  readonly layer: Linear;
  readonly holder: object;
  readonly part: unknown;
}

function replace(holder: object, part: unknown, layer: QuantizedLinear): void {
  if (holder instanceof Map) holder.set(part, layer);
  else if (holder instanceof Set) {
    // Its members are named by their order.
    const members = [...holder].with(part as number, layer);
    holder.clear();
    for (const member of members) holder.add(member);
  } else {
    const isStep = holder instanceof Sequential && typeof part === 'number';
    Object.assign(isStep ? holder.layers : holder, { [String(part)]: layer });
  }
}

function placesIn(module: Module): Place[] {
  const places: Place[] = [];
  walk(module, (holder, path) => {
    for (const [part, layer] of membersOf(holder)) {
      // A subclass has a forward of its own.
      if (!(layer instanceof Linear) || layer.constructor !== Linear) continue;
      places.push({ name: holder === module ? `${part}` : `${path}.${part}`, holder, part, layer });
    }
  });
  return places;
}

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
  const places = placesIn(module).filter(({ name }) => filter(name));
  const made = new Map<Linear, QuantizedLinear>();
  for (const { layer } of places) made.set(layer, made.get(layer) ?? QuantizedLinear.from(layer, format));
  const before = Object.values(module.state());
  for (const { holder, part, layer } of places) replace(holder, part, made.get(layer) as QuantizedLinear);
  const kept = new Set(Object.values(module.state()));
  for (const old of before) if (!kept.has(old)) old.dispose();
  return places.map(({ name }) => name);
}
