import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { evaluate } from './evaluate.js';
import { CASES, dataOf, expectClose, graphOf, seeded } from './testing/cases.js';
import { compute, counting, given } from './testing/numbers.js';

/** Small whole numbers, so that every sum is exact. */
const noise = (shape, next) =>
  given(
    Array.from({ length: s.sizeOf(shape) }, () => Math.floor(next() * 9) - 4),
    shape,
  );
const dot = (a, b) => {
  const right = compute(b);
  return compute(a).reduce((total, x, i) => total + x * right[i], 0);
};

/** Every position in a shape, in row-major order. */
const positions = (shape) =>
  shape.reduce((list, size) => list.flatMap((at) => s.axesUpTo(size).map((i) => [...at, i])), [[]]);

function reader(value) {
  const data = compute(value);
  const inside = (at) => at.every((i, axis) => i >= 0 && i < value.shape[axis]);
  return (...at) => (inside(at) ? data[at.reduce((flat, i, axis) => flat * value.shape[axis] + i, 0)] : 0);
}

function randomConvolution(seed) {
  const next = seeded(seed);
  const upTo = (most) => 1 + Math.floor(next() * most);
  const each = (make) => Array.from({ length: 1 + (seed % 3) }, make);
  const options = {
    groups: upTo(3),
    strides: each(() => upTo(3)),
    dilations: each(() => upTo(2)),
    pads: each(() => [upTo(3) - 1, upTo(3) - 1]),
  };
  const channels = upTo(3);
  const x = noise([upTo(2), ...each(() => 4 + upTo(2)), channels * options.groups], next);
  const w = noise([upTo(3) * options.groups, ...each(() => upTo(3)), channels], next);
  const y = s.conv(x, w, options);
  return { x, w, y, dy: noise(y.shape, next), options, next };
}

describe('matmul', () => {
  test.each([
    ['matrices', counting([2, 3]), counting([3, 2]), [2, 2], [22, 28, 49, 64]],
    ['a row', counting([3]), counting([3, 2]), [2], [22, 28]],
    ['a column', counting([2, 3]), counting([3]), [2], [14, 32]],
    ['two vectors', counting([3]), counting([3]), [], [14]],
    ['crossed batches', counting([2, 1, 1, 1]), counting([3, 1, 1]), [2, 3, 1, 1], [1, 2, 3, 2, 4, 6]],
    ['int64', given([2n ** 53n + 1n, 1], [2], 'int64'), counting([2], 'int64'), [], [2n ** 53n + 3n]],
  ])('of %s', (_, a, b, shape, expected) => {
    const y = s.matmul(a, b);
    expect([y.shape, compute(y)]).toEqual([shape, expected]);
  });

  test.each(positions([2, 2, 3]))('equals plain loops (transposes %i and %i, batches %i)', (turnA, turnB, batches) => {
    const next = seeded(batches);
    const [left, right] = [
      [2, 2],
      [1, 2],
      [2, 1],
    ][batches];
    const a = noise(turnA ? [left, 6, 9] : [left, 9, 6], next);
    const b = noise(turnB ? [right, 5, 6] : [right, 6, 5], next);
    const [atA, atB] = [reader(a), reader(b)];
    const expected = positions([2, 9, 5]).map(([n, i, j]) => {
      let total = 0;
      for (let k = 0; k < 6; k++)
        total += atA(n % left, ...(turnA ? [k, i] : [i, k])) * atB(n % right, ...(turnB ? [j, k] : [k, j]));
      return total;
    });
    expect(compute(s.matmul(a, b, { transposeA: turnA === 1, transposeB: turnB === 1 }))).toEqual(expected);
  });

  test('applies bias, then residual, then the clamp', () => {
    const bare = s.batchedMatmul(counting([1, 2, 1]), counting([1, 1, 2]));
    const op = { ...bare.op, epilogue: { bias: true, residual: true, clamp: 'relu6' } };
    const inputs = [...bare.inputs, given([-3, 1]), given([1, 1, 4, 4], bare.shape)];
    expect(compute(new s.Value(op, inputs, bare.shape, 'float32'))).toEqual([0, 4, 3, 6]);
  });
});

describe.each(s.axesUpTo(18))('random convolution %i', (seed) => {
  const { x, w, y, dy, options, next } = randomConvolution(seed);
  const window = s.spatialOf(w.shape);

  test('equals plain loops', () => {
    const [atX, atW] = [reader(x), reader(w)];
    const [channels, taps] = [w.shape.at(-1), positions(w.shape.slice(1))];
    const expected = positions(y.shape).map(([n, ...place]) => {
      const k = place.pop();
      const first = Math.floor(k / (w.shape[0] / options.groups)) * channels;
      let total = 0;
      for (const tap of taps) {
        const at = place.map((p, i) => p * options.strides[i] + tap[i] * options.dilations[i] - options.pads[i][0]);
        total += atX(n, ...at, first + tap.at(-1)) * atW(k, ...tap);
      }
      return total;
    });
    expect(compute(y)).toEqual(expected);
  });

  test('has gradients that are its adjoints, as fold is of unfold', () => {
    expect(dot(x, s.convData(dy, w, x.shape, options))).toBe(dot(y, dy));
    expect(dot(w, s.convFilter(x, dy, w.shape, options))).toBe(dot(y, dy));
    const windows = s.unfold(x, window, options);
    const other = noise(windows.shape, next);
    expect(dot(x, s.fold(other, s.spatialOf(x.shape), options))).toBe(dot(windows, other));
  });
});

test('every contraction of the cases, with its epilogue, equals its decomposition', () => {
  const kinds = new Set();
  for (const testCase of CASES.filter(({ name }) => /^(conv|matmul)/.test(name))) {
    for (const { body } of s.complete(s.compileGraph(graphOf(testCase), 'fp32')).main.program.steps) {
      const { parameters, outputs } = s.inflate(body);
      const [contraction] = outputs;
      if (!s.isContraction(contraction.op) || !s.isFloat(contraction.dtype)) continue;
      const both = { parameters, outputs: [contraction, s.decomposeContraction(contraction)] };
      const [direct, decomposed] = evaluate(both, dataOf({ inputs: parameters }));
      expectClose(decomposed, direct, contraction.dtype, undefined, testCase.name);
      kinds.add(s.describeStep(body).ops);
    }
  }
  const tails = ['', '+bias', '+relu', '+residual', '+bias+relu', '+bias+relu6', '+bias+residual+relu'];
  const expected = ['convData', 'convFilter', ...tails.flatMap((tail) => [`conv${tail}`, `matmul${tail}`])];
  expect([...kinds]).toEqual(expect.arrayContaining(expected));
});
