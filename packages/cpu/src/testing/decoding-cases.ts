// The steps of a decoder's token. A case that appends to a cache counts as a decoder's, so each of these does.

import type { DType, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, type CaseInput, caseOf, input, POSITIVE, weight } from './case.js';
import { type Packing, packedInputs, UNEVEN_TABLE, unpacked } from './quantized-cases.js';

const decoding = (name: string, inputs: readonly CaseInput[], build: (...inputs: Value[]) => Value[]): Case =>
  caseOf(name, [input([2, 4]), input([1, 4]), ...inputs], (past, fresh, ...rest) => [
    ...build(...rest),
    s.append(past, fresh),
  ]);

const linear = (x: Value, matrix: Value): Value => s.matmul(x, matrix, { transposeB: true });

const rmsNorm = (x: Value, gain: Value): Value =>
  s.inFullWidth(x, (wide) => s.mul(s.mul(wide, s.rsqrt(s.mean(s.square(wide), [-1], true))), s.cast(gain, 'float32')));

const denseCase = (dtype: DType, rows: number, length: number, columns: number): Case =>
  decoding(
    `matvec: ${dtype}, ${rows} of ${length} by ${columns}, with a bias and a residual`,
    [
      input([rows, length], dtype),
      weight([length, columns], dtype),
      weight([columns], dtype),
      input([rows, columns], dtype),
    ],
    (x, matrix, bias, residual) => [s.add(s.add(s.matmul(x, matrix), bias), residual)],
  );

const packedCase = (packing: Packing, rows: number, length: number, cut = length): Case =>
  decoding(
    `matvec: ${rows} of ${cut} by ${s.keyOf({ ...packing, table: packing.table?.length })}`,
    [input([rows, cut], packing.dtype, { from: -0.5, to: 1.5 }), ...packedInputs([37, length], packing)],
    (x, ...parts) => [linear(x, s.narrow(unpacked(parts, packing), 1, 0, cut))],
  );

const FOUR_BITS: Packing = { bits: 4, blockSize: 32, dtype: 'float32' };

export const MATVEC_CASES: readonly Case[] = [
  denseCase('float32', 1, 68, 13),
  denseCase('float16', 2, 2312, 5),
  denseCase('bfloat16', 1, 64, 1100),
  packedCase({ bits: 4, blockSize: 32, dtype: 'float16' }, 1, 1056),
  packedCase({ bits: 4, blockSize: 16, dtype: 'float32', zeros: 'uint8' }, 3, 96),
  packedCase({ bits: 4, blockSize: 128, dtype: 'float16', zeros: 'float16' }, 8, 256, 200),
  packedCase({ bits: 4, blockSize: 64, dtype: 'float32', table: UNEVEN_TABLE }, 1, 128),
  packedCase({ bits: 8, blockSize: 32, dtype: 'float16', zeros: 'uint8' }, 1, 96),
  packedCase({ bits: 8, blockSize: 48, zero: 0, dtype: 'float32' }, 2, 96),
  packedCase({ bits: 2, blockSize: 48, dtype: 'bfloat16' }, 1, 192),
  decoding(
    'matvec: a norm, then a gate and what it gates',
    [input([2, 640], 'float16'), weight([640], 'float16', POSITIVE), ...[0, 1].map(() => weight([21, 640], 'float16'))],
    (x, gain, gate, up) => [s.mul(s.silu(linear(rmsNorm(x, gain), gate)), linear(rmsNorm(x, gain), up))],
  ),
  decoding(
    'matvec: a layer norm, then Q, K and V from packed matrices of their own',
    [input([1, 96]), ...[24, 8, 8].flatMap((columns) => packedInputs([columns, 96], FOUR_BITS))],
    (x, ...parts) => {
      const centred = s.sub(x, s.mean(x, [-1], true));
      const normed = s.mul(centred, s.rsqrt(s.mean(s.square(centred), [-1], true)));
      const [q, k, v] = [0, 2, 4].map((first) => linear(normed, unpacked(parts.slice(first, first + 2), FOUR_BITS)));
      return [s.concat([v, k, q], 1)];
    },
  ),
  decoding(
    'matvec: a packed matrix that is given as its transpose',
    [input([1, 64], 'float16'), ...packedInputs([10, 64], FOUR_BITS)],
    (x, ...parts) => [s.matmul(x, s.cast(s.transpose(unpacked(parts, FOUR_BITS), [1, 0]), 'float16'))],
  ),
  decoding(
    'matvec: each row by the expert that it has chosen',
    [input([5, 1, 64]), input([5], 'int32', [2, 0, 2, 3, 9]), ...packedInputs([4, 10, 64], FOUR_BITS)],
    (x, chosen, ...parts) => [linear(x, s.gather(unpacked(parts, FOUR_BITS), chosen, 0))],
  ),
];

interface Token {
  readonly dtype: DType;
  readonly batch: number;
  readonly heads: readonly [queries: number, keys: number];
  readonly past: number;
  readonly size: number;
  readonly window?: number;
}

function tokenCase({ dtype, batch, heads: [heads, groups], past, size, window }: Token): Case {
  const cache = input([past, batch, groups, size], dtype, { from: -2, to: 2 });
  const [fresh, angles] = [input([batch, groups, 1, size], dtype), input([size / 2], dtype)];
  return caseOf(
    `token: ${dtype}, ${batch} of ${heads}/${groups} heads of ${size}, ${past} keys${window ? ', a window and sinks' : ''}`,
    [
      input([batch, heads, 1, size], dtype, { from: -3, to: 3 }),
      fresh,
      fresh,
      cache,
      cache,
      angles,
      angles,
      input([heads, 1, 1]),
    ],
    (q, k, v, pastKeys, pastValues, cos, sin, sink) => {
      const caches = [
        s.append(pastKeys, s.transpose(s.rotate(k, cos, sin), [2, 0, 1, 3])),
        s.append(pastValues, s.transpose(v, [2, 0, 1, 3])),
      ];
      const [keys, values] = caches.map((stored) => s.transpose(stored, [1, 2, 0, 3]));
      const extras = window ? { mask: s.less(past - window, s.iota(past + 1)), sink, softcap: 5 } : {};
      return [s.attention(s.rotate(q, cos, sin), keys, values, extras), ...caches];
    },
  );
}

const SOME_HIDDEN = [1, 1, 0, 1, 0, 0, 1];

export const TOKEN_CASES: readonly Case[] = [
  tokenCase({ dtype: 'float16', batch: 1, heads: [6, 2], past: 70, size: 64 }),
  tokenCase({ dtype: 'float32', batch: 2, heads: [2, 2], past: 200, size: 80 }),
  tokenCase({ dtype: 'bfloat16', batch: 1, heads: [7, 1], past: 530, size: 128 }),
  tokenCase({ dtype: 'float32', batch: 1, heads: [2, 1], past: 700, size: 96, window: 300 }),
  caseOf(
    'token: a few queries, a mask that hides all of one row, and values of another width',
    [
      input([2, 1, 3, 16]),
      input([2, 1, 9, 16]),
      input([2, 1, 9, 32]),
      input([2, 1, 3, 9], 'bool', [...new Array(9).fill(0), ...SOME_HIDDEN]),
    ],
    (q, k, v, mask) => s.attention(q, k, v, { mask, emptyRows: 'zero' }),
  ),
];
