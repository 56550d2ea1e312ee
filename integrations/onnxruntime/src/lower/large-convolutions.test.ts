// Convolutions whose sizes pass what 32 bits can index. The tensors are made and compared on the device.

import { describe, expect, it, onTestFinished } from 'vitest';
import { memory, trim } from '../index.js';
import { floats, longs, model, node, noise } from '../testing/models.js';
import { AS_WRITTEN, numbersOf, onSinter } from '../testing/sessions.js';

const hasRoom = process.env.SINTER_DEVICE.startsWith('cuda') && memory().limit >= 30 * 2 ** 30;

async function run(graph) {
  onTestFinished(trim);
  const session = await onSinter(model({ opset: 22, ...graph }), { strict: true, precision: 'tf32' }, AS_WRITTEN);
  const outputs = await session.run(graph.inputs);
  return graph.outputs.map((name) => numbersOf(outputs[name])[0]);
}

describe.for([
  { size: 'small', volume: [4, 3, 2], slabs: [8, 5, 4] },
  ...(hasRoom ? [{ size: 'large', volume: [512, 512, 256], slabs: [124, 1282, 722] }] : []),
])('a $size 3D convolution', ({ volume, slabs: [depth, height, width] }) => {
  it('reaches every voxel of one sample', async () => {
    const nodes = [
      node('Expand', ['one', 'shape'], 'x'),
      node('Conv', ['x', 'w'], 'y'),
      node('ReduceMin', 'y', 'least'),
      node('ReduceMax', 'y', 'most'),
      node('Slice', ['y', 'corner', 'beyond', 'axes'], 'last'),
    ];
    const constants = {
      shape: longs([1, 32, ...volume]),
      w: floats(new Array(32).fill(1), [1, 32, 1, 1, 1]),
      ...{ corner: longs([-1, -1, -1]), beyond: longs(volume), axes: longs([2, 3, 4]) },
    };
    const outputs = ['least', 'most', 'last'];
    expect(await run({ inputs: { one: floats([1]) }, constants, nodes, outputs })).toEqual([32, 32, 32]);
  });

  it('in bfloat16 is the same as slab by slab', async () => {
    // Small whole numbers make every sum exact, in whatever order it is taken.
    const whole = (dims) => noise(dims, { low: -2, high: 2, type: 'int8' });
    const inputs = { rows: whole([1, 1, depth, height, 1]), columns: whole([1, 16, depth, 1, width]) };
    const parts = [0, 1, 2, 3];
    const nodes = [
      node('Add', ['rows', 'columns'], 'sum'),
      node('Cast', 'sum', 'x', { to: 16 }),
      node('Cast', 'filter', 'w', { to: 16 }),
      node('Conv', ['x', 'w'], 'y'),
      ...['x', 'y'].map((name) =>
        node(
          'Split',
          name,
          parts.map((i) => name + i),
          { axis: 2, num_outputs: 4 },
        ),
      ),
      ...parts.flatMap((i) => [
        node('Conv', [`x${i}`, 'w'], `slab${i}`),
        node('Sub', [`slab${i}`, `y${i}`], `difference${i}`),
        node('Cast', `difference${i}`, `wide${i}`, { to: 1 }),
        node('ReduceL1', `wide${i}`, `error${i}`),
      ]),
      node('Cast', 'y3', 'end', { to: 1 }),
      node('ReduceMax', 'end', 'most'),
    ];
    const outputs = ['most', ...parts.map((i) => `error${i}`)];
    const [most, ...errors] = await run({ inputs, constants: { filter: whole([16, 16, 1, 3, 3]) }, nodes, outputs });
    expect(errors).toEqual([0, 0, 0, 0]);
    expect(most).toBeGreaterThan(5);
  });
});
