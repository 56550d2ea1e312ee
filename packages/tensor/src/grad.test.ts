import { afterEach, beforeEach, describe, expect, test } from 'vitest';
import * as sn from './index.js';
import { attachGradient } from './tapes.js';
import { expectClose, list, noise, settledMemory } from './testing/values.js';

beforeEach(() => void sn.configure({ precision: 'fp32' }));
afterEach(() => void sn.configure({ eager: false }));

const t = sn.tensor;
const cubes = (x) => sn.sum(sn.mul(sn.square(x), x));

describe.each([
  ['recorded', (fn) => fn],
  ['compiled', sn.compile],
  ['one op at a time', (fn) => sn.configure({ eager: true }) && fn],
])('%s', (_, prepare) => {
  test('gradients are nested as the parameters are, and unused ones are zeros', () => {
    const f = ({ a, rest: [b] }, c) => sn.sum(sn.mul(sn.mul(a, b), c));
    const params = { a: t([1, 2]), rest: [t(3), t([[7]])], name: 'kept' };
    const [value, grads] = prepare(sn.valueAndGrad(f))(params, t([10, 100]));
    expect([value, grads.a, ...grads.rest].map(list)).toEqual([[630], [30, 300], [210], [0]]);
    expect([grads.rest[1].shape, grads.name]).toEqual([[1, 1], 'kept']);
  });

  test('tensors with the same elements have gradients of their own', () => {
    const f = (x) => sn.grad(([a, b]) => sn.sum(sn.mul(sn.mul(sn.square(a), b), x)))([x, x]);
    expect(prepare(f)(t([2])).map(list)).toEqual([[16], [8]]);
  });

  test('stopGradient makes a constant', () => {
    expect(list(prepare(sn.grad((x) => sn.sum(sn.mul(x, sn.stopGradient(x)))))(t([3])))).toEqual([3]);
  });

  test('second and third derivatives', () => {
    const second = sn.grad((x) => sn.sum(sn.grad(cubes)(x)));
    expect(list(prepare(second)(t([1, 2])))).toEqual([6, 12]);
    expect(list(prepare(sn.grad((x) => sn.sum(second(x))))(t([1, 2])))).toEqual([6, 6]);
  });

  test('an inner gradient does not confuse its argument with an outer one', () => {
    const f = (x) => sn.mul(x, sn.grad((y) => sn.add(x, y))(x));
    expect(list(prepare(sn.grad(f))(t(5)))).toEqual([1]);
  });

  test('other results come with the value', () => {
    const f = (x) => [cubes(x), { doubled: sn.mul(x, 2) }];
    const [[value, { doubled }], slope] = prepare(sn.valueAndGrad(f))(t([2]));
    expect([value, doubled, slope].map(list)).toEqual([[8], [4], [12]]);
  });

  test("a module's variables are followed where they are kept, and other assignments last", () => {
    const start = t([1, 2]);
    const [w, twin, calls] = [sn.variable(start), sn.variable(start), sn.variable(t(0))];
    const model = { parameters: () => ({ w, tied: w, twin }) };
    const loss = () => {
      calls.assign(sn.add(calls, 1));
      return sn.sum(sn.mul(sn.square(w), start));
    };
    const step = prepare(() => {
      const [grads] = sn.grad(loss)([model]);
      w.assign(sn.sub(w, grads.w));
      return grads;
    });
    expect(Object.values(step()).map(list)).toEqual([
      [2, 8],
      [2, 8],
      [0, 0],
    ]);
    expect([step().w, w, calls].map(list)).toEqual([[-2, -24], [1, 18], [2]]);
  });

  test('a compiled function and inner scopes are differentiated through', () => {
    const inner = sn.compile((x) => sn.scope(() => sn.exp(sn.mul(x, 2))));
    inner(t(0));
    expect(list(prepare(sn.grad((x) => inner(x)))(t(0)))).toEqual([2]);
  });

  test('a bad index spoils the gradient too', () => {
    const f = sn.grad((table, rows) => sn.sum(sn.embedding(rows, table)));
    expect(() => prepare(f)(noise([3, 2]), t([3], { dtype: 'int32' })).dataSync()).toThrow('out of range for 3 rows');
  });
});

test('reads, flushes and disposal inside the function change nothing, and leak nothing', async () => {
  const model = (look) => (w) => {
    let x = w;
    for (let layer = 0; layer < 4; layer++) {
      const before = x;
      x = sn.scope(() => sn.gelu(sn.layerNorm(sn.add(sn.matmul(before, w), layer))));
      if (layer > 0) before.dispose();
      look(x, layer);
    }
    return sn.logsumexp(x);
  };
  const w = noise([40, 40]);
  const expected = sn.scope(() => list(sn.grad(model(() => {}))(w)));
  const before = await settledMemory();
  for (const look of [list, (x) => list(sn.std(x)), sn.synchronize, (x, layer) => layer % 2 && list(x)]) {
    sn.scope(() => expectClose(sn.grad(model(look))(w), expected));
  }
  expect(await settledMemory()).toBe(before);
  expect(sn.stats().pendingNodes).toBe(0);
});

test('a function that throws leaves its variables as they were, and no tape open', () => {
  const w = sn.variable(t([1]));
  const fail = () => sn.add(sn.square(w), t([1], { dtype: 'float64' }));
  expect(() => sn.grad(fail)(w)).toThrow('add: the operands');
  expect(list(sn.grad(() => cubes(w))(w))).toEqual([3]);
  expect(() => sn.compile(sn.exp).warmup(w)).not.toThrow();
});

test('work outside the graph can have a gradient, of any order', () => {
  const copy = (x) => {
    const y = t(x.dataSync(), x.shape);
    return attachGradient(y, [x], (dy) => [copy(dy)]);
  };
  const f = (x) => cubes(sn.add(copy(sn.square(copy(x))), x));
  const plain = (x) => cubes(sn.add(sn.square(x), x));
  const x = noise([2000]);
  expectClose(sn.grad(f)(x), sn.grad(plain)(x));
  const twice = (g) => sn.grad((y) => sn.sum(sn.grad(g)(y)))(x);
  expectClose(twice(f), twice(plain));
});

test.each([
  [() => sn.grad(3), 'grad: it takes a'],
  [() => sn.grad(cubes)(3), 'grad: the first argument must hold a tensor or a module, but it is a number'],
  [() => sn.grad(cubes)(new Map()), 'in arrays and plain objects, not a Map'],
  [() => sn.grad(cubes)(t([1], { dtype: 'int32' })), 'grad: only floats have gradients'],
  [() => sn.grad(sn.exp)(t([1, 2])), 'grad: the function must give one float, not a float32[2]'],
  [() => sn.valueAndGrad(() => 1)(t(1)), 'valueAndGrad: the function must give a tensor'],
])('%s is rejected', (call, message) => {
  expect(call).toThrow(message);
});
