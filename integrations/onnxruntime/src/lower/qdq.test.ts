// Models in QDQ form: float operators between QuantizeLinear and DequantizeLinear nodes.

import { expect, it } from 'vitest';
import { explain } from '../index.js';
import { floats, model, node, noise, tensor } from '../testing/models.js';
import { AS_WRITTEN, numbersOf, onCpu, onSinter } from '../testing/sessions.js';

const float8 = (bytes, dims) => ({ type: 'float8e4m3fn', dims, data: Uint8Array.from(bytes) });
const zeroOf = (type, zero) => (type === 'float8' ? float8([0], []) : tensor(type, [zero], []));

/** Collects the nodes and constants of a quantised network. */
class Network {
  nodes = [];
  constants = {};

  constructor(type) {
    this.type = type;
  }

  add(op, inputs, attributes) {
    const name = `v${this.nodes.length}`;
    const names = inputs.map((input, i) => {
      if (typeof input !== 'string') this.constants[`${name}_${i}`] = input;
      return typeof input === 'string' ? input : `${name}_${i}`;
    });
    this.nodes.push(node(op, names, name, attributes));
    return name;
  }

  /** `zero` is for int8, and moves with the type. */
  rounded(x, scale, zero) {
    const grid = () => [floats([scale], []), zeroOf(this.type, this.type === 'uint8' ? zero + 128 : zero)];
    return this.add('DequantizeLinear', [this.add('QuantizeLinear', [x, ...grid()]), ...grid()]);
  }

  weights(dims, axis) {
    const [count, integers] = [dims[axis], noise(dims, { low: -63, high: 63, type: 'int8' })];
    const scales = noise([count], { low: 0.002, high: 0.004 });
    if (this.type !== 'float8')
      return this.add('DequantizeLinear', [integers, scales, tensor('int8', new Array(count).fill(0))], { axis });
    const bytes = Array.from(integers.data, (x) => (x < 0 ? 0x80 : 0) + 0x48 + (Math.abs(x) >> 1));
    return this.add('DequantizeLinear', [float8(bytes, dims), scales, float8(new Array(count).fill(0), [count])], {
      axis,
    });
  }

  model(x, outputs) {
    return model({ inputs: { x }, constants: this.constants, nodes: this.nodes, outputs });
  }
}

const STEP = 0.0371;

const LAYERS = {
  'a stem': [
    [2, 3, 17, 15],
    (net, x) => net.add('Conv', [x, net.weights([8, 3, 7, 7], 0), noise([8])], { strides: [2, 2], pads: [3, 3, 3, 3] }),
  ],
  'a convolution and its ReLU': [
    [2, 16, 6, 5],
    (net, x) => net.add('Relu', [net.add('Conv', [x, net.weights([12, 16, 3, 3], 0)], { pads: [1, 1, 1, 1] })]),
  ],
  'a residual': [
    [1, 16, 9, 5],
    (net, x) => net.add('Add', [net.add('Conv', [x, net.weights([16, 16, 1, 1], 0), noise([16])]), x]),
  ],
  'a linear layer': [
    [3, 7, 32],
    (net, x) => net.add('Add', [net.add('MatMul', [x, net.weights([32, 48], 1)]), noise([48])]),
  ],
  'a classifier': [[5, 64], (net, x) => net.add('Gemm', [x, net.weights([10, 64], 0), noise([10])], { transB: 1 })],
};

function layerIn(type, name) {
  const [net, [dims, build]] = [new Network(type), LAYERS[name]];
  const y = net.rounded(build(net, net.rounded('x', 0.0093, -17)), STEP, 11);
  return { net, y, x: noise(dims) };
}

const contractionsIn = (session) => explain(session).steps.filter(({ ops }) => /conv|matmul/.test(ops));
const pairs = ['int8', 'uint8', 'float8'].flatMap((type) => Object.keys(LAYERS).map((name) => [name, type]));

it.for(pairs)('%s in %s is multiplied in 8 bits, and is within a step of the CPU provider', async ([name, type]) => {
  const { net, x, y } = layerIn(type, name);
  for (const declared of [x, { type: 'float32', dims: x.dims.with(0, 'batch') }]) {
    const file = net.model(declared, [y]);
    const session = await onSinter(file, { strict: true, precision: 'tf32' });
    const [actual, expected] = await Promise.all(
      [session, await onCpu(file, AS_WRITTEN)].map(async (each) => numbersOf((await each.run({ x }))[y])),
    );
    // A step of e4m3 is up to an eighth of the number.
    const stepAt = (i) => (type === 'float8' ? Math.max(Math.abs(expected[i]) / 8, STEP * 2 ** -9) : STEP);
    const steps = actual.map((value, i) => Math.abs(value - expected[i]) / stepAt(i));
    expect(new Set(expected).size).toBeGreaterThan(20);
    expect(Math.max(...steps)).toBeLessThan(1.001);
    expect(steps.filter((step) => step > 0.01).length).toBeLessThan(steps.length / 20);
    expect(contractionsIn(session).map(({ shapes }) => shapes)).toEqual([
      expect.stringMatching(/^u?int8\[[^\]]*\], u?int8/),
    ]);
  }
});

it("leaves 8-bit floats that are a model's output to the CPU provider, and says why", async () => {
  const net = new Network('float8');
  const bytes = net.add('QuantizeLinear', ['x', floats([0.5], []), zeroOf('float8')]);
  const y = net.add('DequantizeLinear', [bytes, floats([0.5], []), zeroOf('float8')]);
  const session = await onSinter(net.model(floats([1, 2]), [y, bytes]), {}, AS_WRITTEN);
  expect(explain(session).nodes.map(({ reason }) => reason)).toEqual(
    new Array(2).fill("'v0' has the type float8e4m3fn"),
  );
  expect(numbersOf((await session.run({ x: floats([1.03, 500]) }, [y]))[y])).toEqual([1, 224]);
});
