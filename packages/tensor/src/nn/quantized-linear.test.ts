import { join } from 'node:path';
import { expect, test } from 'vitest';
import * as sn from '../index.js';
import { scratchFolder } from '../safetensors/testing/folder.js';
import { expectClose, list, noise, settledMemory } from '../testing/values.js';

sn.configure({ precision: 'fp32' });

const { Linear, QuantizedLinear, Sequential, quantizeLinears } = sn.nn;

/** The weights that a layer's state stands for, by the format's definition. */
function decoded({ weight, scales, zeros, bits, blockSize }, inputs) {
  const [bytes, steps, points] = [weight, scales, zeros].map((x) => x && list(x));
  const fields = bits === 8 ? bytes : bytes.flatMap((byte) => [byte & 15, byte >> 4]);
  const all = fields.map((field, i) => {
    const block = Math.floor(i / blockSize);
    return (field - (points?.[block] ?? 2 ** (bits - 1))) * steps[block];
  });
  return sn.tensor(all).reshape([weight.shape[0], -1]).slice(1, 0, inputs);
}

test.each([
  [64, {}],
  [64, { bits: 8 }],
  [50, { blockSize: 16 }],
  [70, { symmetric: true }],
  [5, { bits: 8, blockSize: 128, symmetric: true }],
])('%i inputs with %j: weights are within a step, and the layer multiplies by them', (inputs, options) => {
  const source = new Linear(inputs, 6);
  const layer = QuantizedLinear.from(source, options);
  const weight = decoded(layer, inputs);
  const step = (2 / Math.sqrt(inputs)) * 2 ** -(options.bits ?? 4);
  const errors = weight.sub(source.weight).abs();
  expect(list(errors.max())[0]).toBeLessThan(step);
  expect(list(errors.mean())[0]).toBeLessThan(0.3 * step);
  for (const x of [noise([inputs]), noise([1, 1, inputs]), noise([2, 20, inputs])])
    expectClose(layer.forward(x), sn.linear(x, weight, source.bias));
});

test('blocks of zeros, and of one sign, are kept', () => {
  const source = new Linear(16, 3, { bias: false });
  source.weight.assign(sn.tensor([[0], [3], [-0.75]]).broadcastTo([3, 16]));
  for (const symmetric of [false, true])
    expectClose(decoded(QuantizedLinear.from(source, { blockSize: 16, symmetric }), 16), source.weight);
});

test('it computes in the dtype of its input, and passes gradients', () => {
  const layer = QuantizedLinear.from(new Linear(32, 4, { dtype: 'float16' }));
  const [weight, x] = [decoded(layer, 32), noise([3, 32])];
  const y = sn.compile((given) => layer.forward(given))(x.cast('float16'));
  expect([y.dtype, sn.autocast('bf16', () => layer.forward(x)).dtype]).toEqual(['float16', 'bfloat16']);
  expectClose(y, sn.linear(x, weight, layer.bias.cast('float32')), 3e-3);
  expectClose(sn.grad((given) => layer.forward(given).sum())(x), weight.sum(0).broadcastTo([3, 32]));
  expect(Object.keys(layer.parameters())).toEqual(['bias']);
});

class Adapted extends Linear {}

class Model extends sn.nn.Module {
  embedding = new sn.nn.Embedding(8, 32);
  body = new Sequential(new Linear(32, 32), sn.relu, new Adapted(32, 32));
  parts = { list: [new Linear(32, 32)], map: new Map([['a', new Linear(32, 32)]]), set: new Set([new Linear(32, 32)]) };
  again = this.parts.list[0];
  kept = new Linear(32, 32);
  head = new Linear(32, 8);

  constructor() {
    super();
    this.head.weight = this.embedding.weight;
  }

  forward(tokens) {
    const { list: layers, map, set } = this.parts;
    const all = [this.embedding, this.body, ...layers, ...map.values(), ...set, this.again, this.kept, this.head];
    return all.reduce((x, layer) => layer.forward(x), tokens);
  }
}

test('a whole module is quantised wherever it holds its layers, and is saved and loaded', async () => {
  const options = { bits: 8, filter: (name) => name !== 'kept' };
  const [model, tokens] = [new Model(), sn.arange(8)];
  const [exact, old] = [model.forward(tokens), model.again.weight];
  const names = ['body.0', 'parts.list.0', 'parts.map.a', 'parts.set.0', 'again', 'head'];
  expect(quantizeLinears(model, options)).toEqual(names);
  for (const name of names) expect(model.state()[`${name}.weight`].dtype).toBe('uint8');
  expect([model.again === model.parts.list[0], old.disposed]).toEqual([true, true]);
  expectClose(model.forward(tokens), exact, 2e-2);

  const path = join(scratchFolder(), 'quantised.safetensors');
  await sn.saveSafetensors(path, model.state());
  const [loaded, narrower] = [new Model(), new Model()];
  quantizeLinears(loaded, options);
  loaded.loadState(await sn.loadSafetensors(path));
  expect(list(loaded.forward(tokens))).toEqual(list(model.forward(tokens)));
  quantizeLinears(narrower, { ...options, bits: 4 });
  expect(() => narrower.loadState(loaded.state())).toThrow('must be a uint8[32,16]');
});

test('the weight stays packed while a compiled function uses it', async () => {
  const x = noise([1, 256]);
  const before = await settledMemory();
  const model = new Sequential(new Linear(256, 256, { bias: false }));
  quantizeLinears(model);
  const run = sn.compile((given) => model.forward(given));
  for (let i = 0; i < 3; i++) run(x).dispose();
  expect((await settledMemory()) - before).toBeLessThan(256 * 256);
  run.dispose();
  model.dispose();
});

test('bad arguments change nothing', () => {
  const model = new Sequential(new Linear(4, 4));
  expect(() => quantizeLinears(model, { bits: 3 })).toThrow('bits must be one of');
  expect(() => quantizeLinears(model, { blockSize: 24 })).toThrow('blockSize must be one of');
  expect(() => quantizeLinears(model.layers[0])).toThrow('use QuantizedLinear.from');
  expect(() => QuantizedLinear.from(model)).toThrow('takes a Linear');
  expect(() => new QuantizedLinear(4, 4).forward(noise([5]))).toThrow('last axis is 4');
  expect(model.forward(noise([4])).shape).toEqual([4]);
});
