import { inspect } from 'node:util';
import { expect, test, vi } from 'vitest';
import * as sn from '../index.js';
import { list } from '../testing/values.js';

const scalar = (x) => sn.variable(sn.tensor(x));

class Model extends sn.nn.Module {
  first = new sn.nn.Linear(1, 1);
  members = [{ gain: scalar(1) }, new Map([['drop', new sn.nn.Dropout(1)]])];
  tied = this.first.weight;
  average = sn.nn.buffer(sn.tensor(0));
  count = sn.variable(sn.zeros([], 'int32'));
  constant = sn.ones([1]);
  parent = this;
}

test('names are paths, and parameters leave out buffers, integers, second names and what is frozen', () => {
  const model = new Model();
  const names = ['first.weight', 'first.bias', 'members.0.gain'];
  expect(Object.keys(model.state())).toEqual([...names, 'tied', 'average', 'count']);
  model.first.freeze();
  expect(Object.keys(model.parameters())).toEqual(['members.0.gain']);
  expect(Object.keys(model.freeze(false).parameters())).toEqual(names);
  model['first.bias'] = scalar(0);
  expect(() => model.state()).toThrow('two variables have the name "first.bias"');
});

test("a compiled function follows an inner module's mode, and what is frozen", () => {
  const model = new Model();
  const drop = model.members[1].get('drop');
  const fn = vi.fn((x) => [drop.forward(x), sn.grad((net) => sn.sum(net.first.forward(x)))(model)]);
  const compiled = sn.compile(fn);
  const seen = () => {
    const [y, gradients] = compiled(sn.ones([1]));
    return [...list(y), Object.keys(gradients).length];
  };
  for (let round = 0; round < 2; round++) {
    model.train().freeze(false);
    expect(seen()).toEqual([0, 3]);
    model.eval();
    expect(seen()).toEqual([1, 3]);
    model.first.bias.trainable = false;
    expect(seen()).toEqual([1, 2]);
  }
  expect(fn).toHaveBeenCalledTimes(3);
});

test('a state loads whole or not at all', () => {
  const model = new Model();
  const state = {
    tied: sn.full([1, 1], 2, 'bfloat16'),
    'first.bias': sn.tensor([3]),
    'members.0.gain': sn.tensor(4),
    average: sn.tensor(5),
    count: sn.full([], 6, 'int32'),
  };
  const values = () => Object.values(model.state()).flatMap(list);
  const before = values();
  const { count, ...fewer } = state;
  expect(() => model.loadState({ ...state, count: sn.tensor(6) })).toThrow(
    '"count" must be a int32[], not a float32[]',
  );
  expect(() => model.loadState({ ...state, average: sn.ones([1]) })).toThrow('must be a float32[], not a float32[1]');
  expect(() => model.loadState({ ...fewer, extra: count })).toThrow(
    'loadState: there is no tensor for "count"; there is no variable for "extra"',
  );
  expect(() => model.loadState(Promise.resolve(state))).toThrow('not a Promise');
  expect(values()).toEqual(before);
  expect(model.loadState({ ...fewer, extra: count }, { strict: false })).toEqual({
    missing: ['count'],
    unexpected: ['extra'],
  });
  model.loadState(state);
  sn.dispose(state);
  expect(values()).toEqual([2, 3, 4, 2, 5, 6]);
  model.dispose();
  expect(model.first.bias.disposed).toBe(true);
});

const { Linear, Module, Sequential } = sn.nn;

test('to converts the floats in place, keeps ties, and has compiled functions traced again', () => {
  const net = new Sequential(new Linear(2, 2), new sn.nn.BatchNorm(2), new Linear(2, 2));
  net.layers[2].weight = net.layers[0].weight;
  const twice = sn.compile(() => net.layers[0].weight.mul(2));
  const before = list(twice());
  expect(net.to('float64')).toBe(net);
  expect(new Set(Object.values(net.state()).map(({ dtype }) => dtype))).toEqual(new Set(['float64', 'int64']));
  expect(net.layers[2].weight).toBe(net.layers[0].weight);
  expect([twice().dtype, list(twice())]).toEqual(['float64', before]);
  expect(() => net.to('int8')).toThrow("a module's dtype must be a float");
});

test('submodules are walked and replaced wherever they are held, and compiled functions follow', () => {
  const shared = new Linear(1, 1);
  const net = Object.assign(new Module(), {
    body: new Sequential(shared, sn.relu),
    others: { byKey: new Map([['a', shared]]), set: new Set([new Linear(1, 1), 3]) },
  });
  expect(net.namedModules().map(([name]) => name)).toEqual(['', 'body', 'body.0', 'others.set.0']);
  const forward = sn.compile((x) => net.body.forward(x));
  forward(sn.ones([1]));
  const widened = vi.fn((layer) => (layer instanceof Linear ? new Sequential(layer, new Linear(1, 3)) : undefined));
  net.replaceModules(widened);
  expect(widened.mock.calls.map(([, name]) => name)).toEqual(['body', 'body.0', 'others.set.0']);
  expect(net.others.byKey.get('a')).toBe(net.body.layers[0]);
  expect(Object.keys(net.state())).toContain('others.set.0.1.bias');
  expect(forward(sn.ones([1])).shape).toEqual([3]);
  expect(() => net.replaceModules(() => 1)).toThrow('"body" must become a module, not a number');
});

test('a module prints its layers and counts, with alike neighbours once', () => {
  const block = () => new Sequential(new Linear(40, 30, { bias: false }).freeze(), new sn.nn.PReLU());
  const net = Object.assign(new Module(), { blocks: [block(), block(), block()], drop: new sn.nn.Dropout() });
  expect(inspect(net)).toBe(`Module: 3,603 parameters, 3 trainable
  blocks.0-2: 3 × Sequential: 1,201 parameters, 1 trainable
    0: Linear(weight float32[30,40]): 1,200 parameters, frozen
    1: PReLU(weight float32[1]): 1 parameter
  drop: Dropout`);
});

test('first weights are computed once, at their first use, and not at all if others are loaded', async () => {
  sn.random.seed(0);
  const tensors = { weight: sn.tensor([[1, 2]]), bias: sn.tensor([3]) };
  sn.synchronize();
  const runs = () => sn.stats().programsRun;
  const before = runs();
  const [loaded, used] = [new Linear(2, 1).to('float64').to('float32'), new Linear(2, 1)];
  new sn.optim.AdamW(loaded);
  await new Promise(setImmediate);
  loaded.loadState(tensors);
  sn.synchronize();
  expect([runs() - before, list(loaded.weight)]).toEqual([0, [1, 2]]);
  const opsOfForward = () =>
    sn
      .explain(() => used.forward(tensors.weight))
      .map(({ ops }) => ops)
      .join();
  expect(opsOfForward()).toContain('random');
  expect(opsOfForward()).not.toContain('random');
});
