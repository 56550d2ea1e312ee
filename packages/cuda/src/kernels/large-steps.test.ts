// Forms of kernel that only large tensors get.

import * as s from '@sinter/core';
import { describe, expect, test } from 'vitest';
import { caseOf, input } from '../../../cpu/src/testing/case.js';
import { generatedCandidate } from '../candidates/generated.js';
import { DEVICES } from '../testing/devices.js';
import { checkCandidate, stepsOf } from '../testing/steps.js';

describe.each(DEVICES)('on the $where', { timeout: 120_000 }, ({ open }) => {
  test('a kernel stores a value as it sums its columns', () => {
    const operand = input([8, 1040, 264], 'bfloat16');
    const [step] = stepsOf(
      caseOf('', [operand, operand], (x, dy) => {
        const dx = s.where(s.less(x, 0), dy, s.add(dy, x));
        return [dx, s.sum(s.widen(dx), [0, 1]), s.sum(s.mul(s.widen(dx), s.widen(x)), [0, 1])];
      }),
    );
    expect(step.body.outputs.map(({ size }) => size === 8 * 1040 * 264)).toEqual([true, false, false]);
    for (const specialised of [false, true]) checkCandidate(open(), step, generatedCandidate(step.body, specialised));
  });

  test('a long row has a block of 1,024 threads', () => {
    const [step, other] = stepsOf(caseOf('', [input([257, 16_388])], (x) => [s.logSoftmax(x)]));
    const candidate = generatedCandidate(step.body, true);
    expect([candidate.kernels[0].threads, other]).toEqual([1024, undefined]);
    checkCandidate(open(), step, candidate);
  });
});
