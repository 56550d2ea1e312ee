// The 8-bit floats are no dtypes. Their bytes are held as uint8, and these ops give them their meaning.

import type { Float8 } from '../dtype.js';
import type { Value } from '../value.js';
import { NO_EPILOGUE } from './contractions.js';
import { cast, elementwise } from './elementwise.js';
import { full, result } from './sources.js';
import { pad, reshape, slice } from './views.js';

/** The numbers that bytes stand for, as float32. */
export const fromFloat8 = (bytes: Value, format: Float8): Value =>
  elementwise(format === 'e4m3' ? 'fromE4m3' : 'fromE5m2', [bytes]);

/** The bytes of the nearest numbers, with ties to even. What is too large, infinities included, saturates. */
export const toFloat8 = (numbers: Value, format: Float8): Value =>
  elementwise(format === 'e4m3' ? 'toE4m3' : 'toE5m2', [cast(numbers, 'float32')]);

/** FP8 Tensor Cores take rows of whole 16 bytes. */
const MULTIPLE = 16;

/** The float32 product of the bytes [M, K] and the transpose of the bytes [N, K]. Only M may stay symbolic. */
export function float8Matmul(a: Value, b: Value, float8: readonly [Float8, Float8]): Value {
  const [[rows], depth, [columns]] = [a.dims, a.shape[1], b.shape];
  if (a.isEmpty || columns === 0) return full([rows, columns], 0, 'float32');
  const lacking = (size: number): [number, number] => [0, (MULTIPLE - (size % MULTIPLE)) % MULTIPLE];
  const padded = [pad(a, [[0, 0], lacking(depth)]), pad(b, [lacking(columns), lacking(depth)])];
  const [left, right] = padded.map((x) => reshape(x, [1, ...x.dims]));
  const op = {
    kind: 'matmul',
    transposeA: false,
    transposeB: true,
    math: 'exact',
    epilogue: NO_EPILOGUE,
    float8,
  } as const;
  const product = result(op, [left, right], [1, rows, right.shape[1]], 'float32');
  return slice(reshape(product, product.dims.slice(1)), [0, 0], [rows, columns]);
}
