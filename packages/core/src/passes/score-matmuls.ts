// What the passes that recognise attention ask of its matmuls.

import { isHalf } from '../dtype.js';
import type { FusedKind, OpOf } from '../op.js';
import type { Precision } from '../policy.js';
import { broadcastTo, transpose } from '../primitives/views.js';
import type { Dim } from '../symbolic/shape-env.js';
import { Value } from '../value.js';

export type AttentionPrecision = OpOf<'attend'>['precision'];

export const isHeadDimension = (size: Dim, step: number, limit: number): boolean =>
  typeof size === 'number' && size % step === 0 && size <= limit;

/** The length of a matmul's sums. */
export const innerSizeOf = ({ op, inputs }: Value): Dim => inputs[0].dims[(op as OpOf<'matmul'>).transposeA ? 1 : 2];

/** Whether a value is a matmul that Tensor Cores may compute. */
export const mayBeRounded = ({ op, dtype, invariant }: Value, precision: Precision): boolean =>
  op.kind === 'matmul' &&
  op.math !== 'exact' &&
  !invariant &&
  (isHalf(dtype) || (dtype === 'float32' && (precision !== 'fp32' || op.math !== 'auto')));

function precisionOf({ op, dtype }: Value, precision: Precision): AttentionPrecision {
  if (isHalf(dtype)) return dtype === 'float16' ? 'fp16' : 'bf16';
  const { math } = op as OpOf<'matmul'>;
  const chosen = math === 'auto' ? precision : math;
  return chosen === 'fp16' || chosen === 'bf16' ? chosen : 'tf32';
}

/** The one precision that serves all the `matmuls`, if a device that runs `whole` has it. */
export function sharedPrecisionOf(
  matmuls: readonly Value[],
  precision: Precision,
  whole: readonly FusedKind[],
): AttentionPrecision | undefined {
  const [first, another] = new Set(matmuls.map((matmul) => precisionOf(matmul, precision)));
  const shared = another ? 'tf32' : first;
  return whole.includes('attend') || (shared === 'fp16' && whole.includes('attendInFloat16')) ? shared : undefined;
}

/** An operand of a matmul as [batch, rows, columns], transposed if `flip` is true. */
const matricesOf = (operand: Value, batch: Dim, flip: boolean): Value =>
  transpose(broadcastTo(operand, operand.dims.with(0, batch)), flip ? [0, 2, 1] : [0, 1, 2]);

/** The second operand of a matmul, with its inner axis first. */
export const rightOperandOf = ({ op, inputs, dims }: Value): Value =>
  matricesOf(inputs[1], dims[0], (op as OpOf<'matmul'>).transposeB);

/** A matmul as the primitive `scores`. */
export function asScores({ op, inputs, dims, dtype }: Value): Value {
  const { transposeA, transposeB } = op as OpOf<'matmul'>;
  const operands = [matricesOf(inputs[0], dims[0], transposeA), matricesOf(inputs[1], dims[0], !transposeB)];
  return new Value({ kind: 'scores' }, operands, dims, dtype);
}
