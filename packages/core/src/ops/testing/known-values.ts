import { evaluate } from '@sinter/cpu';
import type { DType, HostArray } from '../../dtype.js';
import { traverse } from '../../graph.js';
import { encode } from '../../host-data.js';
import type { Shape } from '../../shape.js';
import { parameter, type Value } from '../../value.js';

const elements = new WeakMap<Value, HostArray>();

/** A parameter whose elements `numbersIn` knows. */
export function known(numbers: readonly number[], shape: Shape = [numbers.length], dtype: DType = 'float32'): Value {
  const value = parameter({ shape, dtype });
  elements.set(value, encode(numbers, dtype));
  return value;
}

export const counting = (shape: Shape): Value =>
  known(
    Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => i),
    shape,
  );

/** Computes a value made from `known` ones, primitive by primitive. */
export function numbersIn(value: Value): number[] {
  const parameters = traverse([value]).filter(({ op }) => op.kind === 'parameter');
  const inputs = parameters.map((leaf) => elements.get(leaf) as HostArray);
  return [...evaluate({ parameters, outputs: [value] }, inputs)[0]].map(Number);
}
