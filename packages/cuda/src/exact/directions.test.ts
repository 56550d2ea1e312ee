import * as s from '@sinter/core';
import { expect, test } from 'vitest';
import { backwardSteps } from './directions.js';

function directionsFor(rows) {
  const [x, w] = [rows, 1024].map((size) => s.parameter({ shape: [size, 1024], dtype: 'float32' }));
  const y = s.matmul(x, w);
  const outputs = [s.matmul(s.tanh(s.sub(y, s.max(y, [0], true))), w)];
  const { program } = s.complete(s.compileGraph({ parameters: [x, w], outputs }, 'tf32')).main;
  const ops = program.steps.map(({ body }) => s.describeStep(body).ops);
  const backwards = backwardSteps(program, (step) => ops[step] !== 'matmul');
  return ops.filter((_, step) => backwards[step]);
}

test('passes over a large tensor take turns in direction', () => {
  expect(directionsFor(8192)).toEqual(['max']);
});

test('those over a small one all go forwards', () => {
  expect(directionsFor(64)).toEqual([]);
});
