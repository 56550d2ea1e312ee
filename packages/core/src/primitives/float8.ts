// The 8-bit floats, as the Open Compute Project defines them. e4m3 has no infinities.

import type { Float8 } from '../dtype.js';
import type { Value } from '../value.js';
import { NO_EPILOGUE } from './contractions.js';
import {
  abs,
  add,
  and,
  cast,
  div,
  equal,
  floor,
  less,
  log,
  maximum,
  minimum,
  mul,
  neg,
  notEqual,
  or,
  round,
  shiftLeft,
  shiftRight,
  sub,
  where,
} from './elementwise.js';
import { full, result } from './sources.js';
import { pad, reshape, slice } from './views.js';

/** `least` is the exponent of the smallest normal number, and `last` the code of the largest finite one. */
export const FLOAT8 = {
  e4m3: { fraction: 3, least: -6, largest: 448, last: 0x7e },
  e5m2: { fraction: 2, least: -14, largest: 57344, last: 0x7b },
} as const;

/** 2 to the power of int32 exponents from 0 to 30. Unlike `pow`, it is exact on every device. */
const twoTo = (exponent: Value): Value => cast(shiftLeft(1, exponent), 'float32');

/** The numbers that bytes stand for, as float32. */
export function fromFloat8(bytes: Value, format: Float8): Value {
  const { fraction, least, last } = FLOAT8[format];
  const bits = cast(bytes, 'int32');
  const code = and(bits, 0x7f);
  const binade = maximum(sub(shiftRight(code, fraction), 1), 0);
  const steps = cast(sub(code, shiftLeft(binade, fraction)), 'float32');
  const finite = mul(mul(steps, 2 ** (least - fraction)), twoTo(binade));
  const number = where(less(last, code), Number.NaN, finite);
  const magnitude = format === 'e5m2' ? where(equal(code, last + 1), Infinity, number) : number;
  return where(less(bits, 0x80), magnitude, neg(magnitude));
}

/** The bytes of the nearest numbers, with ties to even. What is too large, infinities included, saturates. */
export function toFloat8(numbers: Value, format: Float8): Value {
  const { fraction, least, largest } = FLOAT8[format];
  const x = cast(numbers, 'float32');
  const magnitude = minimum(abs(x), largest);
  // Next to a power of two the logarithm may name either binade, and both give the same code.
  const binade = cast(maximum(sub(floor(mul(log(magnitude), Math.LOG2E)), least), 0), 'int32');
  const steps = round(div(mul(magnitude, 2 ** (fraction - least)), twoTo(binade)));
  const code = where(notEqual(x, x), 0x7f, add(shiftLeft(binade, fraction), cast(steps, 'int32')));
  const negative = or(less(x, 0), less(div(1, x), 0));
  return cast(where(negative, add(code, 0x80), code), 'uint8');
}

/** FP8 Tensor Cores take rows of whole 16 bytes. */
const MULTIPLE = 16;

/** The float32 product of the bytes [M, K] and the transpose of the bytes [N, K]. */
export function float8Matmul(a: Value, b: Value, float8: readonly [Float8, Float8]): Value {
  const [[rows, depth], [columns]] = [a.shape, b.shape];
  if (depth === 0 || rows * columns === 0) return full([rows, columns], 0, 'float32');
  const lacking = (size: number): [number, number] => [0, (MULTIPLE - (size % MULTIPLE)) % MULTIPLE];
  const padded = [pad(a, [[0, 0], lacking(depth)]), pad(b, [lacking(columns), lacking(depth)])];
  const [left, right] = padded.map((x) => reshape(x, [1, ...x.shape]));
  const op = {
    kind: 'matmul',
    transposeA: false,
    transposeB: true,
    math: 'exact',
    epilogue: NO_EPILOGUE,
    float8,
  } as const;
  const product = result(op, [left, right], [1, rows, right.shape[1]], 'float32');
  return slice(reshape(product, product.shape.slice(1)), [0, 0], [rows, columns]);
}
