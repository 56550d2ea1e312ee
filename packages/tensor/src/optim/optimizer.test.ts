import { beforeAll, expect, test } from 'vitest';
import * as sn from '../index.js';
import { PYTORCH, wave } from '../nn/testing/pytorch.js';
import { compiledBy, expectClose, list } from '../testing/values.js';

const { Accumulator, AdamW, SGD, clipByNorm, globalNorm, LossScaler, cosineDecay, linearDecay, stepDecay, warmup } =
  sn.optim;
const learningRate = 0.125;

// TF32 would round a whole batch's gradient, and not those of its short parts.
beforeAll(() => void sn.configure({ precision: 'fp32' }));

const CASES = {
  SGD: (all) => new SGD(all, { learningRate, schedule: stepDecay(2, 0.5) }),
  'SGD with momentum': (all) =>
    new SGD(all, { learningRate, momentum: 0.9, weightDecay: 0.1, schedule: linearDecay(4, { floor: 0.25 }) }),
  Nesterov: (all) => new SGD(all, { learningRate, momentum: 0.9, nesterov: true }),
  AdamW: (all) => new AdamW(all),
  'AdamW with options': (all) =>
    new AdamW(all, {
      learningRate,
      betas: [0, 0.9],
      epsilon: 0.1,
      weightDecay: () => 0.5,
      schedule: cosineDecay(6, { floor: 0.1 }),
    }),
};

test.each(Object.keys(CASES).flatMap((name) => [false, true].map((compiled) => [name, compiled])))(
  '%s moves as PyTorch does, with clipping and a parameter that starts late (compiled: %s)',
  (name, compiled) => {
    const starts = [wave([3], 2), wave([2], 1)];
    const [b, a] = starts.map(sn.variable);
    const optimizer = CASES[name]({ b, a });
    const update = (gradients) => optimizer.step(sn.optim.clipByNorm(gradients, 0.7));
    const step = compiled ? sn.compile(update) : update;
    const take = (i) =>
      sn.scope(() => step({ b: sn.mul(b, wave([3], i)), ...(i >= 2 && { a: sn.mul(a, wave([2], i)) }) }));
    [0, 1, 2, 3].forEach(take);
    expect(compiledBy(() => [4, 5].forEach(take))).toBe(0);
    const moved = list(sn.sub(sn.concat([b, a]), sn.concat(starts)));
    const ratios = moved.map((x, i) => x / PYTORCH[name][i]);
    expectClose(ratios, [1, 1, 1, 1, 1], 2e-6);
  },
);

test('a new learning rate is data, a frozen parameter rests, and 16-bit weights have 32-bit moments', () => {
  const w = sn.variable(sn.zeros([1], 'bfloat16'));
  const optimizer = new SGD({ w }, { learningRate: 1, momentum: 0.5 });
  const step = sn.compile(() => optimizer.step({ w: sn.ones([1]) }));
  step();
  optimizer.learningRate.assign(sn.tensor(4));
  expect(compiledBy(step)).toBe(0);
  w.trainable = false;
  step();
  expect([list(w), list(optimizer.steps), optimizer.state()['momentum_buffer.w'].dtype]).toEqual([
    [-7],
    [3],
    'float32',
  ]);
  optimizer.dispose();
  sn.dispose(optimizer);
  expect(w.disposed).toBe(false);
});

test('warm-up rises to 1 and hands over, and a decay stays at its floor', () => {
  const factors = (schedule) => [0, 1, 2, 3, 4, 9].flatMap((step) => list(schedule(sn.tensor(step))));
  expectClose(factors(warmup(2, cosineDecay(2, { floor: 0.2 }))), [0.5, 1, 1, 0.6, 0.2, 0.2]);
  expectClose(factors(warmup(4)), [0.25, 0.5, 0.75, 1, 1, 1]);
  expectClose(factors(warmup(0, linearDecay(4))), [1, 0.75, 0.5, 0.25, 0, 0]);
});

test('loss scaling saves a gradient that float16 would lose', () => {
  const w = sn.variable(sn.ones([1, 1]));
  const lossOf = () => sn.autocast('fp16', () => sn.mul(sn.sum(sn.cast(sn.matmul(w, w), 'float32')), 2 ** -30));
  expect(list(sn.grad(lossOf)({ w }).w)).toEqual([0]);
  const [loss, gradients] = new LossScaler().valueAndGrad(lossOf)({ w });
  expect([list(loss), list(gradients.w)]).toEqual([[2 ** -30], [2 ** -29]]);
});

test('a step that is not finite changes only the scale, in one program and with no read', () => {
  const w = sn.variable(sn.ones([2]));
  const [optimizer, scaler] = [new AdamW({ w }), new LossScaler({ initialScale: 8, growthInterval: 2 })];
  const step = sn.compile((x) => {
    const [, gradients] = scaler.valueAndGrad(() => sn.sum(sn.mul(w, x)))({ w });
    scaler.step(optimizer, sn.optim.clipByNorm(gradients, 1));
  });
  const snapshot = () => [w, ...Object.values(optimizer.state())].flatMap(list);
  const scales = [1, Infinity, 1, 1, Number.NaN, 1e38, 1].map((x) => {
    const before = String(snapshot());
    step(sn.tensor([1, x]));
    expect(String(snapshot()) === before).toBe(x !== 1);
    return list(scaler.scale)[0];
  });
  expect([scales, list(scaler.skipped)]).toEqual([[8, 4, 4, 8, 4, 2, 2], [3]]);
});

test('nested modules train, are clipped and are arguments of compile, with a tie counted once', () => {
  const [first, second] = [0, 1].map(() => new sn.nn.Linear(1, 1, { bias: false }));
  second.weight = first.weight;
  first.weight.assign(sn.tensor([[2]]));
  const params = { layers: [first, second], gain: sn.variable(sn.tensor(4)), name: 'a constant' };
  const optimizer = new SGD(params, { learningRate: 1 });
  const scaler = new LossScaler();
  const lossOf = ({ layers, gain }, x) => layers[0].forward(x).add(layers[1].forward(x)).sum().add(gain.mul(4));
  const step = sn.compile((given, x) => {
    const [, gradients] = scaler.valueAndGrad(lossOf)(given, x);
    scaler.step(optimizer, clipByNorm(gradients, 1));
    return globalNorm(gradients);
  });
  expectClose(step(params, sn.tensor([[1.5]])), [5]);
  expectClose(sn.concat([first.weight.flatten(), params.gain.flatten()]), [2 - 3 / 5, 4 - 4 / 5]);
  expect(Object.keys(new AdamW(params).state())).toContain('exp_avg.layers.0.weight');
});

test('compile tells modules apart', () => {
  const forward = sn.compile((layer, x) => layer.forward(x));
  const x = sn.ones([1, 2]);
  for (const layer of [0, 1].map(() => new sn.nn.Linear(2, 2))) expectClose(forward(layer, x), layer.forward(x));
});

test('each parameter may have its own rate, which keeps its proportion', () => {
  const params = { body: sn.variable(sn.tensor(0)), head: [sn.variable(sn.tensor(0))] };
  const optimizer = new SGD(params, { learningRate: (name) => (name === 'head.0' ? 2 : 0.5) });
  const ones = { body: sn.tensor(1), head: [sn.tensor(1)] };
  optimizer.step(ones);
  optimizer.learningRate.assign(optimizer.learningRate.mul(10));
  optimizer.step(ones);
  expect([params.body, ...params.head].map(list)).toEqual([[-5.5], [-22]]);
});

test.each([(f) => f, sn.compile])('accumulated gradients are those of the whole batch, each time', (prepare) => {
  const params = { layer: new sn.nn.Linear(3, 2) };
  const x = wave([5, 3], 0).cast('float32');
  const gradientsOf = sn.grad(({ layer }, rows) => layer.forward(rows).square().mean());
  const accumulator = new Accumulator(params);
  const [add, take] = [
    (rows) => accumulator.add(gradientsOf(params, rows), rows.shape[0]),
    () => accumulator.take(),
  ].map(prepare);
  for (const lengths of [
    [2, 3],
    [4, 1],
  ]) {
    for (const rows of x.split(lengths)) add(rows);
    expectClose(take().layer.weight, gradientsOf(params, x).layer.weight);
  }
  expect(list(take().layer.bias)).toEqual([0, 0]);
});

const w = sn.variable(sn.ones([2]));

test.each([
  [() => new SGD({}), 'SGD: there are no parameters to train'],
  [() => new SGD(new Set([w])), 'not a Set'],
  [() => new SGD({ w: sn.ones([1]) }), 'is a plain tensor'],
  [() => new SGD({ 'a.0': w, a: [w] }), 'two of the parameters have the name "a.0"'],
  [() => new SGD({ w }, { learningRate: () => undefined }), 'learningRate for "w" must be a number'],
  [() => new Accumulator({ w }).add({ w }, -1), 'add: the weight must be'],
  [() => new SGD({ w }, { lr: 1 }), "there is no option 'lr'; the options are learningRate"],
  [() => new SGD({ w }, { nesterov: true }), 'needs a momentum'],
  [() => new AdamW({ w }, { learningRate: cosineDecay(1) }), 'pass a schedule as `schedule`'],
  [() => new AdamW({ w }, { betas: [0.9, 1] }), 'betas[1] must be at least 0 and less than 1, not 1'],
  [() => new AdamW({ w }, { schedule: () => 1 }).step({ w }), 'the schedule must give a scalar tensor, not a number'],
  [() => new AdamW({ w }).step({ w, v: w }), 'the gradient "v" belongs to no parameter'],
  [() => new AdamW({ w }).step({ w: sn.ones([1]) }), 'must be floats of the shape [2], not a float32[1]'],
  [() => new AdamW({ w }).step(), 'step: the gradients must be tensors'],
])('bad arguments are named, and change nothing: %#', (call, message) => {
  expect(call).toThrow(message);
  expect(list(w)).toEqual([1, 1]);
});
