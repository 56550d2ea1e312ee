import type { Convolution, Epilogue } from '../op.js';
import { greater } from '../ops/arithmetic.js';
import { sumToShape } from '../ops/batch-statistics.js';
import { batchedMatmul, type ConvOptions, conv, convData, convFilter } from '../primitives/contractions.js';
import { and, less, where } from '../primitives/elementwise.js';
import type { Value } from '../value.js';
import type { Rule, Rules } from './rule.js';

const optionsOf = (op: Convolution): ConvOptions => ({ ...op, exact: op.math === 'exact' });

function beforeClamp(dy: Value, y: Value, { clamp }: Epilogue): Value {
  if (clamp === 'none') return dy;
  return where(clamp === 'relu' ? greater(y, 0) : and(greater(y, 0), less(y, 6)), dy, 0);
}

/** Extends the rule of a bare contraction to its epilogue. */
const withEpilogue =
  <Kind extends 'matmul' | 'conv'>(bare: Rule<Kind>): Rule<Kind> =>
  (dy, recorded, index) => {
    const dProduct = beforeClamp(dy, recorded.y, (recorded.op as { epilogue: Epilogue }).epilogue);
    return index < 2 ? bare(dProduct, recorded, index) : sumToShape(dProduct, recorded.inputs[index].shape);
  };

/** Each gradient is made in its operand's own orientation, so that no transpose follows it. */
const matmulGradient: Rule<'matmul'> = (dy, { op, inputs: [a, b] }, index) => {
  const times = (left: Value, transposeA: boolean, right: Value, transposeB: boolean): Value =>
    batchedMatmul(left, right, { transposeA, transposeB, exact: op.math === 'exact' });
  const { transposeA, transposeB } = op;
  if (index === 0) {
    return sumToShape(transposeA ? times(b, transposeB, dy, true) : times(dy, false, b, !transposeB), a.shape);
  }
  return sumToShape(transposeB ? times(dy, true, a, transposeA) : times(a, !transposeA, dy, false), b.shape);
};

export const CONTRACTION_RULES: Rules<'matmul' | 'conv' | 'convData' | 'convFilter'> = {
  matmul: withEpilogue(matmulGradient),
  conv: withEpilogue<'conv'>((dy, { op, inputs: [x, filter] }, index) =>
    index === 0 ? convData(dy, filter, x.shape, optionsOf(op)) : convFilter(x, dy, filter.shape, optionsOf(op)),
  ),
  convData: (dx, { op, inputs: [y, filter] }, index) =>
    index === 0 ? conv(dx, filter, optionsOf(op)) : convFilter(dx, y, filter.shape, optionsOf(op)),
  convFilter: (dFilter, { op, inputs: [x, y] }, index) =>
    index === 0 ? convData(y, dFilter, x.shape, optionsOf(op)) : conv(x, dFilter, optionsOf(op)),
};
