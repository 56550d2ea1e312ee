import * as s from '@sinter/core';
import { type Case, caseOf, input } from './case.js';

const WIDE = { from: -2, to: 2 };

export function operands(batch, heads, queries, keys, depth, width = depth, dtype = 'float32', groups = heads) {
  const shapes = [
    [batch, heads, queries, depth],
    [batch, groups, keys, depth],
    [batch, groups, keys, width],
  ];
  return shapes.map((shape) => input(shape, dtype, WIDE));
}

/** As PyTorch exports it: heads split from one projection, both operands scaled, a mask added, and NaN made 0. */
function exported(projection, mask) {
  const [batch, length] = projection.shape;
  const [q, k, v] = s
    .split(projection, 2, [64, 64, 64])
    .map((x) => s.transpose(s.reshape(x, [batch, length, 2, 32]), [0, 2, 1, 3]));
  const scores = s.matmul(s.mul(q, 0.4), s.mul(s.transpose(k, [0, 1, 3, 2]), 0.4));
  const weights = s.softmax(s.add(scores, mask));
  const mixed = s.matmul(s.where(s.isNotANumber(weights), 0, weights), v);
  return s.reshape(s.transpose(mixed, [0, 2, 1, 3]), [batch, length, 64]);
}

/** Every fourth query sees nothing. */
const rowMask = (fill) => (q, k, v) => {
  const hidden = s.reshape(s.equal(s.rem(s.iota(q.shape[2]), 4), 0), [-1, 1]);
  return s.attention(q, k, v, { bias: s.where(hidden, s.literal(fill, 'float32'), 0) });
};

/** Each holds one attention that is to be recognised. */
export const ATTENTION_CASES: readonly Case[] = [
  caseOf('attention: whole tiles', operands(1, 2, 128, 128, 64), (q, k, v) => s.attention(q, k, v)),
  caseOf('attention: ragged tiles', operands(2, 1, 131, 70, 16, 48), (q, k, v) => s.attention(q, k, v)),
  caseOf('attention: one query', operands(1, 2, 1, 300, 64), (q, k, v) => s.attention(q, k, v)),
  caseOf('attention: deep, in float16', operands(1, 1, 17, 45, 128, 128, 'float16'), (q, k, v) => s.attention(q, k, v)),
  caseOf('attention: causal and grouped', operands(1, 4, 20, 90, 32, 32, 'float32', 2), (q, k, v) =>
    s.attention(q, k, v, { causal: true, offset: 70, softcap: 3 }),
  ),
  caseOf(
    'attention: a window and sinks',
    [...operands(1, 2, 70, 200, 16), input([2, 1, 1], 'float32', WIDE)],
    (q, k, v, sink) => {
      const mask = s.less(s.sub(s.reshape(s.iota(70), [70, 1]), s.iota(200)), -90);
      return s.attention(q, k, v, { causal: true, offset: 130, mask, sink });
    },
  ),
  caseOf('attention: a first tile that is all masked', operands(1, 1, 16, 80, 16), (q, k, v) =>
    s.attention(q, k, v, { mask: s.lessEqual(70, s.iota(80)) }),
  ),
  caseOf('attention: rows masked by −Infinity', operands(1, 2, 18, 9, 16), rowMask(-Infinity)),
  caseOf('attention: rows masked by the lowest float', operands(1, 2, 18, 9, 16), rowMask(-3.4028234e38)),
  caseOf('attention: empty rows as zeros', [...operands(1, 2, 18, 9, 16), input([18, 1], 'bool')], (q, k, v, mask) =>
    s.attention(q, k, v, { mask, emptyRows: 'zero' }),
  ),
  caseOf(
    'attention: as exported in float16',
    [input([3, 24, 192], 'float16', WIDE), input([3, 1, 24, 1], 'float16', [0, 0, -Infinity, Number.NaN, 0])],
    exported,
  ),
  caseOf(
    'attention: as exported',
    [input([3, 21, 192], 'float32', WIDE), input([3, 1, 21, 1], 'float32', [0, 0, -Infinity, Number.NaN, 0])],
    exported,
  ),
];
