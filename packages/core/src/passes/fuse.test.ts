import { expect, test } from 'vitest';
import * as s from '../index.js';
import { stepsOf, tensor } from '../testing/graphs.js';
import { fuse } from './fuse.js';

const [x, row] = [tensor([6, 6]), tensor([6])];
const transposed = (y) => s.transpose(y, [1, 0]);
const [costly, cheap] = [s.exp(x), s.neg(x)];

test.each([
  ['a chain', s.tanh(s.add(s.exp(x), row)), []],
  ['a diamond', s.add(s.sin(costly), s.cos(costly)), []],
  ['work between views', s.narrow(s.exp(s.padAxis(transposed(costly), 0, 1, 1)), 1, 1, 2), []],
  ['work on both sides of a reduction', s.log(s.sum(costly, [1])), []],
  ['pooling', s.maxPool(tensor([1, 6, 2]), [3]), []],
  ['cheap work that is read in two ways', s.add(cheap, transposed(cheap)), []],
  ['costly work that is read in two ways', s.add(costly, transposed(costly)), ['exp']],
  ['costly work that is broadcast', s.add(x, s.exp(row)), ['exp']],
  ['costly work on one element', s.add(x, s.exp(tensor([]))), []],
  ['costly work under windows that overlap', s.maxPool(s.exp(tensor([1, 6, 2])), [3]), ['exp']],
  ['a reduction that is broadcast', s.sub(x, s.max(x, [0], true)), ['max']],
  ['a reduction that is moved', s.reverse(s.sum(x, [1]), [0]), ['sum']],
  ['a reduction of a reduction', s.max(s.sum(x, [1])), ['sum']],
  ['a contraction', s.exp(s.matmul(cheap, x)), ['neg', 'matmul']],
  ['a scan of a constant', s.neg(s.scan('sum', s.iota(5), 0)), ['iota', 'scan']],
])('%s stores only what it must', (_, y, inner) => {
  const stored = fuse([y]).map((group) => s.nameOf(group.stored[0].op));
  expect(stored.slice(0, -1)).toEqual(inner);
  expect(stepsOf(y)).toHaveLength(inner.length + 1);
});

test('a long chain is cut into kernels of bounded size', () => {
  let y = x;
  for (let i = 0; i < 1000; i++) y = s.sqrt(s.add(y, x));
  const sizes = s
    .complete(s.compileGraph({ parameters: [x], outputs: [y] }, 'fp32'))
    .main.program.steps.map(({ body }) => body.nodes.length);
  expect(Math.max(...sizes)).toBeLessThan(200);
  expect(stepsOf(y).length).toBeLessThan(20);
});

test('views that double their paths at each level do not double the work', () => {
  let y = tensor([2, 2], 'int32');
  for (let i = 0; i < 60; i++) y = s.concat([s.narrow(transposed(y), 0, 0, 1), s.narrow(y, 0, 1, 1)], 0);
  expect(Math.max(...fuse([y]).map(({ cost }) => cost))).toBeLessThan(1000);
  expect(stepsOf(y).length).toBeGreaterThan(1);
});
