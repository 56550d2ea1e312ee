import type { DType, ElementwiseName, Scalar, Value } from '@sinter/core';
import * as s from '@sinter/core';
import { type Case, type CaseInput, caseOf, input, POSITIVE } from './case.js';

const FLOATS = s.ALL_DTYPES.filter(s.isFloat);
const INTEGERS = s.ALL_DTYPES.filter(s.isInteger);

const names = (list: string): ElementwiseName[] => list.split(' ') as ElementwiseName[];
const UNARY = names('exp expm1 sin cos tan atan sinh cosh tanh asinh erf sigmoid floor ceil round trunc neg abs');
const UNARY_OF_POSITIVES = names('log log1p sqrt rsqrt');
const UNARY_OF_FRACTIONS = names('asin acos atanh');
const COMPARISONS = names('maximum minimum equal notEqual less lessEqual');
const ARITHMETIC = names('add sub mul div rem pow');
const BITWISE = names('and or xor');

const applyAll = (list: readonly ElementwiseName[], ...operands: Value[]): Value[] =>
  list.map((name) => s.elementwise(name, operands));

const SPECIALS = [NaN, Infinity, -Infinity, 0, -0, 1, -1, 0.5, -0.5, 1.5, -1.5, 2, -2, 2.5, -2.5, 3, -3];

/** Two flat inputs that between them hold every pair of `values`. */
function everyPair(values: readonly Scalar[], dtype: DType): CaseInput[] {
  const slow = values.flatMap((value) => values.map(() => value));
  return [input([slow.length], dtype, slow), input([slow.length], dtype, values)];
}

function integerEdges(dtype: DType): Scalar[] {
  const [low, high] = s.rangeOf(dtype).map(BigInt);
  const bits = 8 * s.bytesPer(dtype);
  const negatives = s.isSigned(dtype) ? [low, low + 1n, -1, -2, -7] : [high / 2n + 1n];
  const unsafe = s.isBig(dtype) ? [2n ** 53n + 1n, 2n ** 32n + 3n] : [];
  return [0, 1, 2, 3, 7, bits - 1, bits, bits + 1, high - 1n, high, ...negatives, ...unsafe];
}

const FLOAT_EDGES = [
  ...SPECIALS,
  ...[7, 8, 15, 16, 31, 32, 63, 64].flatMap((bits) => [2 ** bits, 2 ** bits - 1, -(2 ** bits), -(2 ** bits) - 1]),
  ...[0.99, -0.99, 127.9, 255.5, 1e-30, 1e30, -1e30, 65504, 65519, 65520, 1 + 2 ** -11, 1 + 3 * 2 ** -11, 1 + 2 ** -8],
];

const floatCases = (dtype: DType, size: number): Case[] => [
  caseOf(
    `elementwise: unary ${dtype}`,
    [input([size], dtype, { from: -1.5, to: 1.5 }), input([size], dtype, POSITIVE)],
    (x, positive) => [
      ...applyAll(UNARY, x),
      ...applyAll(UNARY_OF_POSITIVES, positive),
      ...applyAll(UNARY_OF_FRACTIONS, s.mul(x, 0.5)),
      s.acosh(s.mul(positive, 4)),
    ],
  ),
  caseOf(`elementwise: unary ${dtype} at the edges`, [input([SPECIALS.length], dtype, SPECIALS)], (x) => [
    ...applyAll([...UNARY, ...UNARY_OF_POSITIVES, ...UNARY_OF_FRACTIONS, 'acosh'], x),
    // Dividing by a zero shows its sign.
    ...applyAll(names('neg abs ceil round trunc'), x).map((y) => s.div(1, y)),
  ]),
  caseOf(`elementwise: binary ${dtype} at the edges`, everyPair(SPECIALS, dtype), (a, b) => [
    ...applyAll([...ARITHMETIC, ...COMPARISONS, 'atan2'], a, b),
    s.where(s.less(a, b), a, b),
  ]),
];

const integerCase = (dtype: DType): Case =>
  caseOf(`elementwise: ${dtype} at the edges`, everyPair(integerEdges(dtype), dtype), (a, b) => [
    ...applyAll([...ARITHMETIC, ...COMPARISONS, ...BITWISE, 'shiftLeft', 'shiftRight'], a, b),
    ...applyAll(names('neg abs not'), a),
    s.where(s.less(a, b), a, b),
    // An overflow must wrap before the next op sees it.
    s.less(s.add(a, b), a),
    s.div(s.mul(a, b), 3),
  ]);

function castCase(from: DType): Case {
  const values = s.isFloat(from) ? FLOAT_EDGES : from === 'bool' ? [0, 1, 1] : integerEdges(from);
  return caseOf(`cast: from ${from}`, [input([values.length], from, values)], (x) =>
    s.ALL_DTYPES.filter((to) => to !== from).map((to) => s.cast(x, to)),
  );
}

export const ELEMENTWISE_CASES: readonly Case[] = [
  ...FLOATS.flatMap((dtype, i) => floatCases(dtype, [1024, 1001, 1028, 130][i])),
  ...INTEGERS.map(integerCase),
  ...s.ALL_DTYPES.map(castCase),
  caseOf('elementwise: bool', everyPair([0, 1], 'bool'), (a, b) => [
    ...applyAll([...COMPARISONS, ...BITWISE], a, b),
    s.not(a),
    s.where(a, b, s.not(b)),
  ]),
  caseOf('elementwise: binary float32', [input([33, 8], 'float32', POSITIVE), input([33, 8])], (a, b) =>
    applyAll([...ARITHMETIC, ...COMPARISONS, 'atan2'], a, b),
  ),
  caseOf('elementwise: tiny arguments', [input([64], 'float32', { from: -1e-6, to: 1e-6 })], (x) =>
    applyAll(names('expm1 log1p tanh sinh asinh atanh erf sin'), x),
  ),
  caseOf('elementwise: huge arguments', [input([8], 'float32', [100, -100, 1e4, -1e4, 1e30, -1e30, 20, -20])], (x) => [
    ...applyAll(names('tanh sigmoid erf atan exp sin cos'), x),
    s.softplus(x),
  ]),
  caseOf('cast: ties round to even', [input([512], 'float32', { from: 2048, to: 4200, whole: true })], (x) =>
    (['float16', 'bfloat16'] as const).map((dtype) => s.cast(s.cast(x, dtype), 'int32')),
  ),
  ...(['float16', 'bfloat16'] as const).map((dtype) => {
    const whole = input([1024], dtype, { from: -180, to: 180, whole: true });
    return caseOf(`elementwise: ${dtype} is rounded after each op`, [whole, whole, whole], (a, b, c) => {
      const subnormal = s.mul(s.mul(s.mul(a, 2 ** -12), s.mul(b, 2 ** -14)), c);
      return [s.add(s.mul(a, b), c), s.sub(c, s.mul(a, b)), s.mul(s.cast(subnormal, 'float32'), 2 ** 24)].map((y) =>
        s.cast(y, 'int32'),
      );
    });
  }),
  ...(['e4m3', 'e5m2'] as const).map((format) =>
    caseOf(
      `elementwise: every byte of ${format}, and the numbers between them`,
      [input([256], 'uint8', s.axesUpTo(256)), input([FLOAT_EDGES.length], 'float32', FLOAT_EDGES)],
      (bytes, edges) => {
        const x = s.fromFloat8(bytes, format);
        const between = s.mul(s.add(x, s.fromFloat8(s.xor(bytes, 1), format)), 0.5);
        const rounded = [x, between, s.mul(x, 1.03), edges].map((y) => s.toFloat8(y, format));
        return [s.cast(s.mul(x, 2 ** 16), 'int64'), s.notEqual(x, x), ...rounded];
      },
    ),
  ),
  caseOf('cast: rounding to bytes', [input([FLOAT_EDGES.length], 'float32', FLOAT_EDGES)], (x) =>
    (['int8', 'uint8'] as const).map((dtype) => s.cast(s.round(x), dtype)),
  ),
  caseOf('cast: float16 subnormals', [input([256], 'float32', { from: -1e-4, to: 1e-4 })], (x) =>
    s.cast(s.mul(s.cast(s.cast(x, 'float16'), 'float32'), 2 ** 24), 'int32'),
  ),
  caseOf(
    'elementwise: every broadcast',
    [input([3, 5, 8]), input([8]), input([5, 1]), input([3, 1, 1]), input([3, 1, 8]), input([])],
    (x, ...others) => [...others.map((other) => s.sub(other, x)), s.mul(s.add(others[0], others[1]), others[2])],
  ),
  caseOf(
    'elementwise: odd broadcasts of mixed widths',
    [input([3, 5, 7], 'float16'), input([7], 'int64'), input([5, 1], 'bool'), input([3, 1, 7], 'float64')],
    (half, big, mask, double) => [s.where(mask, half, s.cast(big, 'float16')), s.add(s.cast(half, 'float64'), double)],
  ),
  caseOf('elementwise: literals', [input([12]), input([12], 'int64'), input([12], 'uint64')], (x, big, unsigned) => [
    ...[NaN, Infinity, -Infinity, 1e-40, 3.4e38, 1 / 3].map((fill) => s.where(s.less(x, 0), fill, x)),
    s.div(x, -0),
    s.sub(x, -1),
    s.add(big, 2n ** 62n + 1n),
    s.xor(big, -(2n ** 63n)),
    s.sub(2n ** 64n - 1n, unsigned),
    s.add(s.cast(big, 'int32'), -(2 ** 31)),
    s.mul(s.cast(x, 'float64'), Math.PI),
    s.mul(s.cast(x, 'bfloat16'), 0.1),
  ]),
  caseOf(
    'elementwise: run-time scalars of every dtype',
    [input([20]), ...s.ALL_DTYPES.map((dtype) => input([], dtype, [dtype === 'bool' ? 1 : 37], 'scalar'))],
    (x, ...scalars) => scalars.map((scalar) => s.mul(x, s.cast(scalar, 'float32'))),
  ),
  caseOf(
    'elementwise: run-time vectors',
    [input([6, 16]), input([16], 'float32', undefined, 'scalar'), input([6, 1], 'int8', undefined, 'scalar')],
    (x, row, column) => [s.add(s.mul(x, row), s.cast(column, 'float32')), row],
  ),
  caseOf('elementwise: one element', [input([]), input([1, 1])], (a, b) => s.add(s.exp(a), b)),
  caseOf('elementwise: many blocks', [input([300_001]), input([300_001])], (a, b) => s.add(s.mul(a, b), a)),
  caseOf(
    'elementwise: one plus erf, at its ends and in its tail',
    [
      input([9], 'float32', [Number.NaN, Infinity, -Infinity, 1e30, -1e30, 12, -12, 0, 1e-9]),
      input([200], 'float32', { from: -3, to: -1 }),
    ],
    (ends, tail) => [s.add(s.erf(ends), 1), s.add(1, s.erf(tail))],
  ),
  caseOf('elementwise: activations', [input([40, 12], 'float32', { from: -8, to: 8 })], (x) => [
    ...[s.relu, s.relu6, s.silu, s.hardSwish, s.softplus, s.gelu, s.geluTanh, s.sign].map((op) => op(x)),
    s.elu(x),
    s.leakyRelu(x, 0.2),
  ]),
];
