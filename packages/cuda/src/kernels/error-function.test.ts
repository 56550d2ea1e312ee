import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { caseOf, input } from '../../../cpu/src/testing/cases.js';
import { generatedCandidate } from '../candidates/generated.js';
import { DEVICES } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';

const WIDE = input([4096], 'float32', { from: -7, to: 7 });
const EDGES = input([10], 'float32', [Number.NaN, Infinity, -Infinity, 0, -0, 1e-20, 30, -30, 1e15, -1e15]);
const sumOf = (x) => s.add(s.erf(x), 1);

const FORMS = [
  ["core's GELU", s.gelu, 'true'],
  ["PyTorch's export", (x) => s.mul(s.mul(x, sumOf(s.div(x, Math.SQRT2))), 0.5), 'true'],
  ['a halved sum', (x) => s.mul(x, s.mul(0.5, s.add(1, s.erf(s.mul(Math.SQRT1_2, x))))), 'true'],
  ['a gate', (x) => s.mul(s.mul(s.atan(x), 0.5), sumOf(s.mul(x, 4))), 'true'],
  ['a bare sum', sumOf, 'false'],
  ['another factor', (x) => s.mul(s.mul(x, 0.25), sumOf(s.mul(x, 0.25))), 'false'],
  ['a negative slope', (x) => sumOf(s.mul(x, -1)), 'false'],
  ['a steep slope', (x) => sumOf(s.mul(x, 1e6)), 'false'],
  ['a number that is divided', (x) => sumOf(s.div(2, x)), 'false'],
];

describe.each(DEVICES)('on the $where', ({ open }) => {
  function check(operand, build) {
    const [step] = stepsOf(caseOf('', [operand], build));
    const candidate = generatedCandidate(step.body, true);
    checkCandidate(open(), step, candidate, operand.dtype === 'float32' ? 2e-7 : undefined);
    return candidate.kernels[0];
  }

  test.each(FORMS)('%s has the digits of a float, and is right at the edges', (_, build, halved) => {
    for (const operand of [WIDE, EDGES]) expect(check(operand, build).source).toMatch(new RegExp(`erf_sum.*${halved}`));
  });

  test('a large 16-bit GELU takes several runs of lanes in a thread', () => {
    const [large, uneven] = [4096, 4097].map((rows) => input([rows, 1024], 'float16', { from: -4, to: 4 }));
    const gelu = (x) => s.cast(s.gelu(s.cast(x, 'float32')), 'float16');
    expect([large, uneven].map((operand) => check(operand, gelu).blocks)).toEqual([1024, 2049]);
  }, 60_000);
});
