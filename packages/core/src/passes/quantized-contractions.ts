import { isHalf } from '../dtype.js';
import { type Graph, rewrite } from '../graph.js';
import type { OpOf } from '../op.js';
import { hasByteKernel, integerConv, integerMatmul, type Quantized } from '../ops/quantization.js';
import { byteConv } from '../primitives/contractions.js';
import { applyEpilogue } from '../primitives/decompose.js';
import { cast, mul } from '../primitives/elementwise.js';
import { float8Matmul } from '../primitives/float8.js';
import { literal } from '../primitives/sources.js';
import { reshape, transpose } from '../primitives/views.js';
import * as dim from '../symbolic/dim.js';
import { DEFAULT_TARGET, type Target } from '../target.js';
import type { Value } from '../value.js';
import { termsOf } from './precision.js';
import { axisOfScale, type QuantizedOperand, quantizedOperandOf } from './quantized-operands.js';

/** More products of two differences of bytes could overflow int32. */
const MAX_TERMS = 2 ** 15;

const integersIn = ({ data, zero }: QuantizedOperand): Quantized => ({
  data,
  zero: zero === 0 ? undefined : literal(zero, data.dtype),
});

function transposed(operand: QuantizedOperand, flip: boolean): QuantizedOperand {
  const swapped = (x: Value): Value => (flip && x.rank > 0 ? transpose(x, [0, 2, 1]) : x);
  return { ...operand, data: swapped(operand.data), scale: swapped(operand.scale) };
}

/** The sums of bytes, and what one of them stands for. */
type Scaled = readonly [sums: Value, step: Value];

function matmulOf(op: OpOf<'matmul'>, left: QuantizedOperand, right: QuantizedOperand): Scaled | undefined {
  const [a, b] = [transposed(left, op.transposeA), transposed(right, op.transposeB)];
  if (axisOfScale(a.scale) === 2 || axisOfScale(b.scale) === 1) return undefined;
  const step = mul(a.scale, b.scale);
  if (!a.float8 || !b.float8) return [integerMatmul(integersIn(a), integersIn(b)), step];
  if (a.data.dims[0] !== 1 || b.data.dims[0] !== 1 || b.data.symbolic) return undefined;
  const [x, w] = [a.data, transposed(right, !op.transposeB).data].map((data) => reshape(data, data.dims.slice(1)));
  const sums = float8Matmul(x, w, [a.float8, b.float8]);
  return [reshape(sums, [1, ...sums.dims]), step];
}

function convOf(op: OpOf<'conv'>, x: QuantizedOperand, filter: QuantizedOperand): Scaled | undefined {
  if (axisOfScale(x.scale) >= 0 || axisOfScale(filter.scale) > 0) return undefined;
  const step = mul(x.scale, reshape(filter.scale, [filter.scale.numel]));
  if (x.float8 && filter.float8) {
    const suits = op.groups === 1 && x.float8 === 'e4m3' && filter.float8 === 'e4m3';
    return suits ? [byteConv(x.data, filter.data, { ...op, float8: ['e4m3', 'e4m3'] }), step] : undefined;
  }
  const operands = [integersIn(x), integersIn(filter)] as const;
  return hasByteKernel(...operands, op.groups) ? [integerConv(...operands, op), step] : undefined;
}

/**
 * A matmul or a convolution of two dequantised operands multiplies their bytes instead, and scales the sums. That is how a
 * model in ONNX's QDQ form gets to 8-bit Tensor Cores.
 */
export function quantizeContractions(graph: Graph, target: Target = DEFAULT_TARGET): Graph {
  return rewrite(graph, (value) => {
    const { op, inputs, dtype } = value;
    if ((op.kind !== 'matmul' && op.kind !== 'conv') || value.invariant || dtype === 'float64') return value;
    const a = quantizedOperandOf(inputs[0]);
    const b = a && quantizedOperandOf(inputs[1]);
    if (!a || !b || Boolean(a.float8) !== Boolean(b.float8)) return value;
    // FP8 Tensor Cores round their sums, as TF32's round their operands.
    const mayRound = isHalf(dtype) || op.math === 'tf32';
    if (a.float8 ? !(target.float8 && mayRound) : !dim.atMost(termsOf(value), MAX_TERMS)) return value;
    const scaled = op.kind === 'matmul' ? matmulOf(op, a, b) : convOf(op, a, b);
    return scaled ? applyEpilogue(value, mul(cast(scaled[0], 'float32'), scaled[1])) : value;
  });
}
