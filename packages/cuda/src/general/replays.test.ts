import * as s from '@sinter/core';
import { evaluate } from '@sinter/cpu';
import { describe, expect, test } from 'vitest';
import { dataOf, expectClose, input, weight } from '../../../cpu/src/testing/cases.js';
import { DEVICES } from '../testing/devices.js';

const [LAYERS, HEADS, SIZE] = [3, 2, 256];

/** A few layers of attention on one token. The parameters are the token, a matrix, and each layer's keys and values. */
function graphOf(past) {
  const caches = Array.from({ length: 2 * LAYERS }, () => s.parameter({ dims: [past, 1, 1, SIZE], dtype: 'float32' }));
  const [token, matrix] = [s.parameter(input([1, HEADS * SIZE])), s.parameter(weight([8, HEADS * SIZE]), 'weight')];
  let x = s.reshape(s.tanh(s.add(token, s.mul(s.scalarOf(past, 'float32'), 0.001))), [1, HEADS, 1, SIZE]);
  const grown = [];
  for (let layer = 0; layer < LAYERS; layer++) {
    grown.push(...[0, 1].map((i) => s.append(caches[2 * layer + i], s.narrow(x, 1, i, 1))));
    x = s.tanh(s.attention(x, ...grown.slice(-2).map((cache) => s.transpose(cache, [1, 2, 0, 3]))));
  }
  const logits = s.matmul(s.reshape(x, [1, -1]), matrix, { transposeB: true });
  return { parameters: [token, matrix, ...caches], outputs: [logits, ...grown] };
}

describe.each(DEVICES)("a decoder's step on the $where", ({ open }) => {
  test('is replayed at any length, with one graph for few keys and one for many', () => {
    const device = open();
    const { addon } = device.context.gpu;
    const env = new s.ShapeEnv();
    const past = env.variable('past', 5, 1);
    const { main } = s.complete(s.compileGeneral(graphOf(past), env, s.DEFAULT_POLICY, device.target));
    const executable = s.complete(device.loadGeneral(main.program, new s.Binding(env, [5])));
    expect(executable.describe().filter(({ detail }) => detail.includes('in one launch'))).toHaveLength(2 * LAYERS);

    const replays = [];
    const { replay } = addon;
    addon.replay = (gpu, graph) => replays.push(graph) && replay(gpu, graph);
    const lengths = [5, 1, 100, 129, 130, 131, 132, 300, 7];
    for (const length of lengths) {
      const graph = graphOf(length);
      const data = dataOf({ inputs: graph.parameters.map(({ shape }) => input(shape)) }, length);
      const buffers = data.map((elements) => {
        const buffer = device.allocate(elements.byteLength);
        device.upload(buffer, s.bytesOf(elements));
        return buffer;
      });
      const expected = evaluate(graph, data).map((whole, i) => (i === 0 ? whole : whole.slice(length * SIZE)));
      const outputs = expected.map(({ byteLength }) => device.allocate(byteLength));
      executable.run(
        main.inputs.map((index) => buffers[index]),
        outputs,
        new s.Binding(env, [length]),
      );
      s.finishBackground();
      for (const [i, wanted] of expected.entries()) {
        const actual = new Float32Array(wanted.length);
        device.download(outputs[i], s.bytesOf(actual));
        expectClose(actual, wanted, 'float32', undefined, `output ${i} after ${length}`);
      }
      for (const buffer of [...buffers, ...outputs]) device.free(buffer);
    }
    // The second graph is captured in the background, at its third run.
    expect(replays.length).toBeGreaterThanOrEqual(lengths.length - 3);
    expect(new Set(replays).size).toBe(2);
    executable.dispose();
  });
});
