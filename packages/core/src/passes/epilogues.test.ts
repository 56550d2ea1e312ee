import { describe, expect, test } from 'vitest';
import * as s from '../index.js';
import { checkOnRandomGraphs, opsAfter, tensor } from '../testing/graphs.js';
import { fuseEpilogues } from './epilogues.js';

const SHAPE = [4, 4, 4];
const [bias, residual] = [tensor([4]), tensor(SHAPE)];
/** Both signs, and beyond 6, so that each clamp matters. */
const signed = () => s.mul(s.sub(tensor(SHAPE), 1.25), 8);
const after = (...outputs) => opsAfter(fuseEpilogues, ...outputs).filter((op) => op !== 'sub' && op !== 'mul');

describe.each([
  ['conv', () => s.conv(signed(), tensor([4, 1, 4]))],
  ['matmul', () => s.matmul(signed(), tensor([4, 4]))],
])('after %s', (kind, contraction) => {
  test.each([
    ['all three', (y) => s.relu(s.add(s.add(y, bias), residual)), '+bias+residual+relu', []],
    ['operands in the other order', (y) => s.maximum(0, s.add(bias, s.add(residual, y))), '+bias+residual+relu', []],
    ['relu6', s.relu6, '+relu6', []],
    ['a bias through a reshape', (y) => s.add(s.reshape(y, [16, 4]), bias), '+bias', []],
    ['a bias along another axis', (y) => s.add(y, tensor([4, 1])), '', ['add']],
    ['a bias of reshaped channels', (y) => s.add(s.reshape(y, [8, 8]), tensor([8])), '', ['add']],
    ['a second bias', (y) => s.add(s.add(y, bias), tensor([4])), '+bias', ['add']],
    ['a second residual', (y) => s.add(s.add(y, residual), tensor(SHAPE)), '+residual', ['add']],
    ['a bias after the clamp', (y) => s.add(s.relu(y), bias), '+relu', ['add']],
    ['a residual that broadcasts', (y) => s.add(y, tensor([4, 4])), '', ['add']],
    ['a term that grows the result', (y) => s.add(y, tensor([2, ...SHAPE])), '', ['add']],
    ['a residual that is not stored', (y) => s.add(y, s.exp(residual)), '', ['exp', 'add']],
    ['another floor', (y) => s.maximum(y, 1), '', ['maximum']],
    ['another ceiling', (y) => s.clamp(y, 0, 5), '+relu', ['minimum']],
    ['a ceiling alone', (y) => s.minimum(y, 6), '', ['minimum']],
    ['the result added to itself', (y) => s.add(y, y), '', ['add']],
    ['a second user', (y) => s.add(s.relu(y), y), '', ['maximum', 'add']],
  ])('%s', (_, follow, fused, rest) => {
    expect(after(follow(contraction()))).toEqual([kind + fused, ...rest]);
  });

  test('an inner value that is an output ends the chain', () => {
    const inner = s.add(contraction(), bias);
    expect(after(inner, s.relu(inner))).toEqual([`${kind}+bias`, 'maximum']);
  });

  test('the later of two contractions takes the other as its residual', () => {
    const [first, second] = [s.add(contraction(), bias), contraction()];
    expect(after(s.relu(s.add(second, first)))).toEqual([`${kind}+bias`, `${kind}+residual+relu`]);
  });
});

test('integers take no epilogue', () => {
  expect(after(s.relu(s.matmul(tensor([2, 2], 'int32'), tensor([2, 2], 'int32'))))).toEqual(['matmul', 'maximum']);
});

test('changes no result of random graphs, even when it is applied twice', () =>
  checkOnRandomGraphs((graph) => fuseEpilogues(fuseEpilogues(graph))));
