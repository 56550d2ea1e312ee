import {
  type DType,
  decode,
  encode,
  parameter,
  type Scalar,
  type Shape,
  sizeOf,
  traverse,
  type Value,
} from '@sinter/core';
import { evaluate } from '../evaluate.js';

const contents = new WeakMap<Value, readonly Scalar[]>();

/** A parameter that remembers its elements, for `compute`. */
export function given(numbers: readonly Scalar[], shape: Shape = [numbers.length], dtype: DType = 'float32'): Value {
  const value = parameter({ shape, dtype });
  contents.set(value, numbers);
  return value;
}

export const counting = (shape: Shape, dtype: DType = 'float32'): Value =>
  given(
    Array.from({ length: sizeOf(shape) }, (_, i) => i + 1),
    shape,
    dtype,
  );

/** The elements of a value that is built from `given` ones. */
export function compute(value: Value): Scalar[] {
  const parameters = traverse([value]).filter((node) => contents.has(node));
  const data = parameters.map((node) => encode(contents.get(node) as Scalar[], node.dtype));
  return [...decode(evaluate({ parameters, outputs: [value] }, data)[0], value.dtype)];
}
