import * as s from '@sinter/core';
import { type Case, caseOf, input } from './case.js';

const WIDE = { from: -2, to: 2 };

export function operands(batch, heads, queries, keys, headDim, width = headDim, dtype = 'float32', groups = heads) {
  const shapes = [
    [batch, heads, queries, headDim],
    [batch, groups, keys, headDim],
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

/** Attention's result, and the gradients of its first `count` operands for the result's gradient `dy`. */
export function withGradients(optionsOf, count = 3) {
  return (q, k, v, dy, extra) => {
    const tape = new s.Tape([q, k, v, extra].slice(0, count));
    const y = s.differentiable.attention(q, k, v, optionsOf(extra));
    tape.note([y], () => false);
    return [y, ...tape.gradients([y], [dy])];
  };
}

function trained(name, sizes, optionsOf = () => ({}), extra = []) {
  const given = operands(...sizes);
  const [{ shape, dtype }, , values] = given;
  const inputs = [...given, input(shape.with(3, values.shape[3]), dtype, WIDE), ...extra];
  return caseOf(`attention's gradient: ${name}`, inputs, withGradients(optionsOf));
}

/** Each is to run in both directions without storing its scores. */
export const ATTENTION_GRADIENT_CASES: readonly Case[] = [
  trained('ragged tiles', [2, 1, 37, 70, 16, 24]),
  trained('causal and grouped, in float16', [1, 2, 140, 140, 8, 8, 'float16', 1], () => ({ causal: true })),
  trained('deep, in bfloat16', [1, 1, 18, 35, 128, 128, 'bfloat16']),
  trained(
    'offsets that empty some rows',
    [2, 1, 40, 150, 8],
    (offset) => ({ causal: true, offset, emptyRows: 'zero' }),
    [input([2, 1, 1, 1], 'int32', [-7, 100])],
  ),
  trained('rows masked by the lowest float', [1, 2, 18, 9, 8], (bias) => ({ bias }), [
    input([18, 1], 'float32', [0, -3.4028234e38, 1]),
  ]),
  trained('dropout', [1, 2, 20, 36, 8], (key) => ({ dropout: { key, rate: 0.25 } }), [input([2], 'uint32')]),
];
