// Finds the bytes that a float operand was dequantised from.

import { type Float8, isFloat } from '../dtype.js';
import { behindReshapes } from '../graph.js';
import { representable } from '../host-data.js';
import { nameOf } from '../op.js';
import { cast, mul } from '../primitives/elementwise.js';
import { literal, numberIn } from '../primitives/sources.js';
import { broadcastTo, concat, reshape, transpose } from '../primitives/views.js';
import { withRank } from '../shape.js';
import * as dim from '../symbolic/dim.js';
import type { Dims } from '../symbolic/shape-env.js';
import type { Value } from '../value.js';
import { either, named, op, rule, when } from './patterns.js';

/** A value as (data − zero) · scale. */
export interface QuantizedOperand {
  /** Bytes with the value's sizes: int8, uint8, or the bits of `float8`. */
  readonly data: Value;
  readonly float8?: Float8;
  readonly zero: number;
  /** Float32. It is one number, or has the value's rank and varies along one axis. */
  readonly scale: Value;
}

const ONE = (): Value => literal(1, 'float32');
const FORMATS: Readonly<Record<string, Float8 | undefined>> = { fromE4m3: 'e4m3', fromE5m2: 'e5m2' };

const BYTES = named(
  'data',
  when(({ dtype }) => dtype === 'int8' || dtype === 'uint8'),
);

/** The axis along which a scale varies, or −1. */
export const axisOfScale = ({ dims }: Value): number => dims.findIndex((size) => size !== 1);

/** Bytes as floats, less a zero point that such a byte could hold. */
const integersOf = rule(
  either(op('sub', op('cast', BYTES), named('point')), op('cast', BYTES)),
  ({ data, point }, steps): QuantizedOperand | undefined => {
    const zero = point ? numberIn(point) : 0;
    const fits = zero !== undefined && representable(zero, data.dtype) === zero && data.numel === steps.numel;
    return fits ? { data: reshape(data, steps.dims), zero, scale: ONE() } : undefined;
  },
);

function scaledBy(operand: QuantizedOperand, given: Value): QuantizedOperand | undefined {
  const factor = cast(given, 'float32');
  const ranked = reshape(factor, factor.numel === 1 ? [] : withRank(factor.dims, operand.data.rank));
  const scale = numberIn(operand.scale) === 1 ? ranked : mul(operand.scale, ranked);
  return scale.dims.filter((size) => size !== 1).length <= 1 ? { ...operand, scale } : undefined;
}

function reshaped(operand: QuantizedOperand, dims: Dims): QuantizedOperand | undefined {
  const { data, scale } = operand;
  const from = axisOfScale(scale);
  if (from < 0) return { ...operand, data: reshape(data, dims) };
  const inner = dim.product(data.dims.slice(from + 1));
  const to = dims.findIndex((size, axis) => size === data.dims[from] && dim.product(dims.slice(axis + 1)) === inner);
  const sizes = dims.map((size, axis) => (axis === to ? size : 1));
  return to < 0 ? undefined : { ...operand, data: reshape(data, dims), scale: reshape(scale, sizes) };
}

function joined(parts: readonly (QuantizedOperand | undefined)[], axis: number): QuantizedOperand | undefined {
  const [first] = parts;
  const isAlike = (part: QuantizedOperand | undefined): part is QuantizedOperand =>
    part?.data.dtype === first?.data.dtype &&
    part?.float8 === first?.float8 &&
    part?.zero === first?.zero &&
    part !== undefined &&
    [-1, axis].includes(axisOfScale(part.scale));
  if (!first || !parts.every(isAlike)) return undefined;
  const scales = parts.map(({ data, scale }) =>
    broadcastTo(
      scale,
      data.dims.map((size, at) => (at === axis ? size : 1)),
    ),
  );
  const data = parts.map((part) => part.data);
  return { ...first, data: concat(data, axis), scale: concat(scales, axis) };
}

const MAX_DEPTH = 12;

/** What a float `value` was dequantised from, behind any casts, views and scales. */
export function quantizedOperandOf(value: Value, depth = MAX_DEPTH): QuantizedOperand | undefined {
  const { op, inputs, dims } = value;
  if (depth === 0 || !isFloat(value.dtype)) return undefined;
  const behind = (input: Value): QuantizedOperand | undefined => quantizedOperandOf(input, depth - 1);
  const float8 = FORMATS[nameOf(op)];
  if (float8) return { data: inputs[0], float8, zero: 0, scale: ONE() };
  if (op.kind === 'cast' || nameOf(op) === 'sub')
    return integersOf(value) ?? (op.kind === 'cast' ? behind(inputs[0]) : undefined);
  if (op.kind === 'concat') return value.invariant ? joined(inputs.map(behind), op.axis) : undefined;
  if (nameOf(op) === 'mul') {
    const side = inputs[0].numel === value.numel ? 0 : 1;
    const inner = inputs[side].numel === value.numel ? behind(inputs[side]) : undefined;
    const whole = inner && reshaped(inner, dims);
    return whole && scaledBy(whole, inputs[1 - side]);
  }
  const inner = op.kind === 'reshape' || op.kind === 'transpose' ? behind(behindReshapes(inputs[0])) : undefined;
  const source = inner && reshaped(inner, op.kind === 'reshape' ? dims : inputs[0].dims);
  if (!source || op.kind !== 'transpose') return source;
  const { data, scale } = source;
  return { ...source, data: transpose(data, op.order), scale: scale.rank > 0 ? transpose(scale, op.order) : scale };
}
