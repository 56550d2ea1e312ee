import { expect, test } from 'vitest';
import * as s from './index.js';
import { fuseEpilogues } from './passes/epilogues.js';
import { simplify } from './passes/simplify.js';
import { checked, graphFor, tensor, weight } from './testing/graphs.js';

test('a graph is a line for each value, with its attributes and type', () => {
  const x = tensor([2, 3], 'float16');
  expect(s.printGraph(graphFor(s.add(s.transpose(x, [1, 0]), 0.5), s.cast(x, 'uint8')))).toMatchInlineSnapshot(`
    "%0 = input : f16[2,3]
    %1 = transpose %0 {order=[1,0]} : f16[3,2]
    %2 = add %1, 0.5 : f16[3,2]
    %3 = cast %0 : u8[2,3]
    return %2, %3"
  `);
});

test('symbolic sizes are printed as polynomials', () => {
  const x = s.parameter({ dims: [new s.ShapeEnv().variable('n', 5), 8], dtype: 'float32' });
  expect(s.printGraph(graphFor(s.concat([x, x], 0)))).toMatchInlineSnapshot(`
    "%0 = input : f32[n,8]
    %1 = concat %0, %0 {axis=0} : f32[2*n,8]
    return %1"
  `);
});

test('simplify moves a transpose into a matmul, and a softmax multiplies by a reciprocal', () => {
  const y = s.softmax(s.batchedMatmul(tensor([1, 4, 8]), s.transpose(weight([1, 16, 8]), [0, 2, 1])));
  expect(s.printGraph(checked(simplify, graphFor(y)))).toMatchInlineSnapshot(`
    "%0 = input : f32[1,4,8]
    %1 = weight : f32[1,16,8]
    %2 = matmul %0, %1 {transposeB} : f32[1,4,16]
    %3 = max %2 {axes=[2]} : f32[1,4,1]
    %4 = sub %2, %3 : f32[1,4,16]
    %5 = exp %4 : f32[1,4,16]
    %6 = sum %5 {axes=[2]} : f32[1,4,1]
    %7 = div 1, %6 : f32[1,4,1]
    %8 = mul %5, %7 : f32[1,4,16]
    return %8"
  `);
});

test('a bias and a ReLU become the epilogue of a matmul', () => {
  const y = s.relu(s.add(s.batchedMatmul(tensor([1, 4, 8]), weight([1, 8, 16])), weight([16])));
  expect(s.printGraph(checked(fuseEpilogues, graphFor(y)))).toMatchInlineSnapshot(`
    "%0 = input : f32[1,4,8]
    %1 = weight : f32[1,8,16]
    %2 = weight : f32[16]
    %3 = matmul %0, %1, %2 {bias clamp=relu} : f32[1,4,16]
    return %3"
  `);
});

test('a program lists its buffers and its steps', () => {
  const y = s.tanh(s.batchedMatmul(tensor([1, 4, 8]), tensor([1, 8, 16])));
  expect(s.printProgram(s.complete(s.compileGraph(graphFor(y), 'fp32')).main.program)).toMatchInlineSnapshot(`
    "b0: 128 bytes, input 0
    b1: 512 bytes, input 1
    b2: 256 bytes, output 0
    b3: 256 bytes, arena at 0
    step 0: b0, b1 -> b3
      %0 = input : f32[1,4,8]
      %1 = input : f32[1,8,16]
      %2 = matmul %0, %1 {math=exact} : f32[1,4,16]
      return %2
    step 1: b3 -> b2
      %0 = input : f32[1,4,16]
      %1 = tanh %0 : f32[1,4,16]
      return %1"
  `);
});
