import { expect, test, vi } from 'vitest';
import { autocastDtype } from './autocast.js';
import * as sn from './index.js';
import { compiledBy, expectClose, list, noise, settledMemory } from './testing/values.js';

test('assigning rebinds, and what was computed before is kept', () => {
  const w = sn.scope(() => [sn.variable(sn.tensor([1, 2]))].map((made) => () => made))[0]();
  const before = sn.mul(w, 10);
  sn.scope(() => w.assign(sn.add(w, 1)));
  expect([list(w), list(before)]).toEqual([
    [2, 3],
    [10, 20],
  ]);
  expect(() => w.assign(sn.tensor([1]))).toThrow('assign: the variable is a float32[2], not a float32[1]');
  expect(() => w.assign(sn.zeros([2], 'int32'))).toThrow('not a int32[2]');
  w.dispose();
  expect(() => w.assign(before)).toThrow('disposed');
});

test('a compiled function follows what it reads and assigns, and overwrites nothing that is held', () => {
  const [state, gain] = [sn.variable(sn.zeros([2000])), sn.variable(sn.ones([2000]))];
  const fn = vi.fn(() => {
    state.assign(sn.add(state, gain));
    return state;
  });
  const step = sn.compile(fn);
  step.warmup();
  step.explain();
  const seen = [step(), step(), step()];
  gain.assign(sn.full([2000], 10));
  seen.push(step());
  state.assign(sn.zeros([2000]));
  const other = sn.variable(state);
  seen.push(step());
  for (let i = 0; i < 5; i++) step().dispose();
  expect([...seen, other, state].map((x) => list(x)[1999])).toEqual([1, 2, 3, 13, 10, 0, 60]);
  expect(fn).toHaveBeenCalledTimes(1);
  gain.dispose();
  expect(() => step()).toThrow('uses a float32[2000] variable that was disposed');
});

test('variables may be swapped, share a value, be arguments, and be reached through an inner function', () => {
  const [a, b, c] = [1, 2, 3].map((x) => sn.variable(sn.full([2000], x)));
  const swap = sn.compile((x, y) => {
    const old = sn.reshape(x, x.shape);
    x.assign(y);
    y.assign(old);
  });
  const both = sn.compile(() => {
    swap(a, b);
    c.assign(a);
  });
  const firsts = () => [a, b, c].map((x) => list(x)[0]);
  swap(a, b);
  swap(b, c);
  expect(firsts()).toEqual([2, 3, 1]);
  both();
  expect(firsts()).toEqual([3, 2, 3]);
  both();
  expect(firsts()).toEqual([2, 3, 2]);
});

test('a variable that is only read is transformed once for each assignment', () => {
  const [w, x] = [sn.variable(noise([4, 4])), noise([2, 4])];
  const apply = (input) => sn.matmul(input, sn.exp(w));
  const compiled = sn.compile(apply);
  expect(compiled.explain(x).some(({ ops }) => ops.includes('exp'))).toBe(false);
  expectClose(compiled(x), apply(x));
  w.assign(noise([4, 4]));
  expect(compiledBy(() => compiled(x))).toBe(0);
  expectClose(compiled(x), apply(x));
});

test('modes choose among programs, and a mode that the function sets is set by every call', () => {
  const w = sn.variable(sn.tensor([1]));
  const fn = vi.fn(() => [w.trainable, autocastDtype()]);
  const report = sn.compile(fn);
  const freeze = sn.compile(() => {
    w.trainable = false;
  });
  for (let round = 0; round < 2; round++) {
    w.trainable = true;
    freeze.warmup();
    expect(report()).toEqual([true, undefined]);
    expect(sn.autocast('bf16', report)).toEqual([true, 'bfloat16']);
    freeze();
    expect(report()).toEqual([false, undefined]);
  }
  expect(fn).toHaveBeenCalledTimes(3);
});

test('a failed trace changes nothing and holds nothing', async () => {
  const before = await settledMemory();
  const w = sn.variable(sn.scope(() => sn.ones([50_000])));
  const failing = (last) => () =>
    sn.compile(() => {
      w.assign(sn.add(w, 1));
      w.trainable = false;
      last();
    })();
  expect(failing(() => w.dataSync())).toThrow('cannot be read while the function is traced');
  expect(failing(() => w.data())).toThrow('cannot be read while the function is traced');
  expect(failing(() => sn.variable(w))).toThrow('cannot make variables');
  expect([list(w)[0], w.trainable]).toEqual([1, true]);
  w.dispose();
  expect(await settledMemory()).toBeLessThan(before + 100_000);
});

test('a step updates in place, so it never needs room for a second copy', () => {
  const w = sn.variable(sn.zeros([100_000]));
  const step = sn.compile(() => w.assign(sn.add(w, 1)));
  sn.scope(() => w.assign(sn.add(w, 1)));
  step();
  sn.resetPeakMemory();
  const { used } = sn.memory();
  for (let i = 0; i < 4; i++) step();
  expect([sn.memory().peak - used < 400_000, list(w)[99_999]]).toEqual([true, 6]);
});

test('a bad index spoils only the variables that depend on it, until they are assigned', () => {
  const [total, calls] = [sn.variable(sn.tensor(0)), sn.variable(sn.tensor(0))];
  const step = sn.compile((index) => {
    total.assign(sn.add(total, sn.take(sn.tensor([5, 7]), index)));
    calls.assign(sn.add(calls, 1));
  });
  const at = (index) => step(sn.tensor(index, { dtype: 'int32' }));
  [0, 2, 1].forEach(at);
  expect(() => list(total)).toThrow('out of range');
  total.assign(sn.tensor(1));
  at(1);
  expect([list(total), list(calls)]).toEqual([[8], [4]]);
});

test("a compiled function makes tensors on its arguments' device, and refuses variables from another", () => {
  const w = sn.variable(sn.ones([2]));
  const x = sn.to(sn.ones([2]), 'cpu/1');
  const y = sn.compile((input) => sn.add(input, sn.random.uniform([2], { low: 1, high: 1 })))(x);
  expect([y.device, list(y), sn.ones([]).device]).toEqual(['cpu/1', [2, 2], w.device]);
  expect(() => sn.compile((input) => sn.add(input, w))(x)).toThrow('must all be on one device');
});
