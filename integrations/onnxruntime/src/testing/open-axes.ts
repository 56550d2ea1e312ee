// Turns a test of one operator at fixed sizes into a test of its general program.

import { sizeOf } from '@sinter/core';
import { Tensor } from 'onnxruntime-node';
import { RULES } from '../lower/rules.js';
import { single } from './models.js';

/** The tensor at other sizes. Its elements repeat, so indices and masks keep their range. */
function resized({ type, data }, dims) {
  return new Tensor(
    type,
    data.constructor.from({ length: sizeOf(dims) }, (_, i) => data[i % data.length]),
    dims,
  );
}

/**
 * Takes the arguments of `single`. The model that it gives leaves every axis of its data open. In each of the
 * `variants` of its feeds, the axes of one size are longer, which may well make no sense to the operator.
 */
export function withOpenAxes(op, operands, attributes, options) {
  const rule = RULES.get(op.split('@').reverse().join('.'));
  const hostInputs = (rule.hostInputs ?? []).map((index) => `x${index}`);
  const declare = (name, { dims }) => (hostInputs.includes(name) ? dims : dims.map((_, axis) => `${name}_axis${axis}`));
  const { model, feeds } = single(op, operands, attributes, { ...options, declare });
  const data = Object.entries(feeds).filter(([name]) => !hostInputs.includes(name));
  const sizes = new Set(data.flatMap(([, { dims }]) => dims.filter((size) => size > 1)));
  const variants = [...sizes].map((size) => {
    const longer = data.map(([name, x]) => [
      name,
      resized(
        x,
        x.dims.map((each) => (each === size ? 3 * size : each)),
      ),
    ]);
    return { ...feeds, ...Object.fromEntries(longer) };
  });
  return { rule, model, feeds, variants };
}
