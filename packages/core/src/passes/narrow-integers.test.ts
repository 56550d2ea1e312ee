import { expect, test } from 'vitest';
import { complete } from '../coroutine.js';
import { cast, compileGraph, describeStep, matmul, parameter } from '../index.js';

function matmulOf(left, right) {
  const parameters = [parameter({ shape: [4, 8], dtype: left }), parameter({ shape: [8, 12], dtype: right }, 'weight')];
  const outputs = [matmul(cast(parameters[0], 'int32'), cast(parameters[1], 'int32'))];
  return complete(compileGraph({ parameters, outputs }, 'tf32')).main.program.steps.map(
    ({ body }) => describeStep(body).shapes,
  );
}

test('widened int8 operands stay int8, and the weights are transposed once', () => {
  expect(matmulOf('int8', 'int8')).toEqual(['int8[1,4,8], int8[1,12,8] -> int32[1,4,12]']);
});

test.each(['uint8', 'int16'])('%s is left widened', (dtype) => {
  expect(matmulOf(dtype, 'int8').at(-1)).toBe('int32[1,4,8], int32[1,8,12] -> int32[1,4,12]');
});
