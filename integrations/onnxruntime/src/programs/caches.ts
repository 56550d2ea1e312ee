// A decoder's KV cache: the inputs that come back as outputs with more positions. Those are kept length-major, with the
// positions outermost, so that new ones are appended in place. The model's own layout is a view that is computed if read.

import {
  append,
  axesUpTo,
  bytesPer,
  cast,
  type Dims,
  dim,
  full,
  inversePermutation,
  isFloat,
  sameShape,
  transpose,
  type Value,
} from '@sinter/core';
import type { OrtGraph, OrtNode } from '@sinter/native';
import { NodeAttributes } from '../lower/node.js';

export interface Cache {
  readonly input: string;
  readonly output: string;
  /** The axis of the positions, in [batch, heads, positions, head dimension]. */
  readonly axis: number;
}

/** For each attention operator, the positions of its past keys among its inputs. The values follow them. */
const PAST_KEYS: Readonly<Record<string, number>> = {
  'com.microsoft.GroupQueryAttention': 3,
  'com.microsoft.MultiHeadAttention': 6,
  '.Attention': 4,
};
const RANK = 4;

function cachesIn(node: OrtNode): Cache[] {
  const { domain, op, inputs, outputs } = node;
  const first = PAST_KEYS[`${domain}.${op}`];
  if (first !== undefined) return [0, 1].map((i) => ({ input: inputs[first + i], output: outputs[1 + i], axis: 2 }));
  if (op !== 'Concat' || inputs.length !== 2) return [];
  const axis = (new NodeAttributes(node).number('axis', 0) + RANK) % RANK;
  return axis > 0 ? [{ input: inputs[0], output: outputs[0], axis }] : [];
}

export function cachesOf({ nodes, inputs, outputs, values }: OrtGraph): Cache[] {
  if (!nodes.some(({ domain, op }) => op === 'Softmax' || `${domain}.${op}` in PAST_KEYS)) return [];
  const shapes = new Map(values.map(({ name, shape }) => [name, shape]));
  const [given, wanted] = [new Set(inputs), new Set(outputs)];
  const caches = nodes.flatMap(cachesIn).filter(({ input, output, axis }) => {
    const shape = shapes.get(input);
    return given.has(input) && wanted.has(output) && shape?.length === RANK && typeof shape[axis] !== 'number';
  });
  return [...new Map(caches.map((cache) => [cache.input, cache])).values()];
}

const TO_STORED = axesUpTo(RANK).map((axis) => [axis, ...axesUpTo(RANK).toSpliced(axis, 1)]);
const TO_MODEL = TO_STORED.map(inversePermutation);

/** The transposes from the model's layout to the stored one, and back. */
export const storedOrderOf = ({ axis }: Cache): readonly number[] => TO_STORED[axis];
export const modelOrderOf = ({ axis }: Cache): readonly number[] => TO_MODEL[axis];

export const storedDimsOf = <Sizes extends Dims>(cache: Cache, dims: Sizes): Sizes[number][] =>
  storedOrderOf(cache).map((axis) => dims[axis]);

/** The length-major tensor that `value` is a view of, if it is one. */
export const storedBehind = (cache: Cache, { op, inputs }: Value): Value | undefined =>
  op.kind === 'transpose' && sameShape(op.order, modelOrderOf(cache)) && inputs[0].op.kind === 'parameter'
    ? inputs[0]
    : undefined;

/** A 16-bit model is computed in float32, which changes nothing in what a cache already holds. */
function isWidened(value: Value, past: Value): boolean {
  const { op, inputs, dims, dtype } = value;
  if (value === past) return true;
  const isExact = op.kind === 'cast' ? isFloat(dtype) && bytesPer(dtype) >= 4 : op.kind === 'reshape';
  return (
    isExact &&
    bytesPer(past.dtype) <= bytesPer(dtype) &&
    dims.every((size, i) => dim.same(size, past.dims[i])) &&
    isWidened(inputs[0], past)
  );
}

/** The length-major form of `present`, if that is `past` and then more. */
export function appended(cache: Cache, past: Value, present: Value): Value | undefined {
  const stored = (x: Value): Value => transpose(cast(x, present.dtype), storedOrderOf(cache));
  if (present.rank !== RANK || present.isEmpty) return undefined;
  if (past.isEmpty)
    return append(full(storedDimsOf(cache, present.dims).with(0, 0), 0, present.dtype), stored(present));
  const { op, inputs } = present.op.kind === 'cast' ? present.inputs[0] : present;
  const grows = op.kind === 'concat' && op.axis === cache.axis && inputs.length === 2 && isWidened(inputs[0], past);
  if (!grows || past.dtype !== present.dtype) return undefined;
  return append(storedBehind(cache, past) ?? stored(past), stored(inputs[1]));
}
