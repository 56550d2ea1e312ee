import { bytesPer, type Dim, dim, isFloat, sameShape, Value, withRank } from '@sinter/core';

/** The axis of `input` that is axis `axis` of `value`, if the op leaves that alone. */
function axisWithin(value: Value, input: Value, axis: number): number | undefined {
  const { op, dims } = value;
  if (op.kind === 'transpose') return op.order[axis];
  if (op.kind === 'reshape') {
    const before = dim.product(dims.slice(0, axis));
    const at = input.dims.findIndex((size, i) => size === dims[axis] && dim.product(input.dims.slice(0, i)) === before);
    return at < 0 ? undefined : at;
  }
  const isAligned = ['broadcast', 'cast', 'elementwise'].includes(op.kind);
  return isAligned && withRank(input.dims, value.rank)[axis] === dims[axis]
    ? axis - value.rank + input.rank
    : undefined;
}

/** The values that `value` is the concatenation of along `axis`, such as a cache and what is new. It may be just itself. */
export function segmentsOf(value: Value, axis: number): Value[] {
  const { op, inputs, dims, dtype } = value;
  if (op.kind === 'concat' && op.axis === axis) return [...inputs];
  const spanning = inputs.filter((input) => axisWithin(value, input, axis) !== undefined);
  if (spanning.length !== 1 || dims[axis] === 1) return [value];
  const [whole] = spanning;
  const inner = axisWithin(value, whole, axis) as number;
  const parts = segmentsOf(whole, inner);
  if (parts.length === 1) return [value];
  return parts.map(
    (part) => new Value(op, inputs.with(inputs.indexOf(whole), part), dims.with(axis, part.dims[inner]), dtype),
  );
}

/** Cuts two values along `axis` where both have their segments, or else not at all. */
export function pairedSegments(a: Value, b: Value, axis: number): { start: Dim; pair: [Value, Value] }[] {
  const [first, second] = [a, b].map((value) => segmentsOf(value, axis));
  const [lengths, others] = [first, second].map((parts) => parts.map(({ dims }) => dims[axis]));
  if (!sameShape(lengths, others)) return [{ start: 0, pair: [a, b] }];
  return first.map((part, i) => ({ start: dim.sum(lengths.slice(0, i)), pair: [part, second[i]] }));
}

/** The same numbers in the narrowest type that they had on the way, so that more of them fit in registers. */
export function unwidened(value: Value): Value {
  const { op, inputs, dims, dtype } = value;
  if (op.kind === 'cast' && isFloat(inputs[0].dtype) && bytesPer(inputs[0].dtype) < bytesPer(dtype)) return inputs[0];
  if (!['reshape', 'transpose', 'broadcast', 'slice'].includes(op.kind)) return value;
  const source = unwidened(inputs[0]);
  return source === inputs[0] ? value : new Value(op, [source], dims, source.dtype);
}
