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
