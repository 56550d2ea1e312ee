import { expect, test } from 'vitest';
import { compareWithHost, drawOutputs } from './random-outputs.js';

let state = 1;
function uniform() {
  state = (state * 48271) % 2147483647;
  return state / 2147483647;
}

/** A model whose output is a ramp with noise on it. */
const model =
  ({ noise = 1, bias = 0, length = () => 200 } = {}) =>
  async () => {
    const data = Float32Array.from({ length: length() }, (_, i) => i / 50 + bias + noise * (uniform() - 0.5));
    return [{ name: 'y', dtype: 'float32', shape: [data.length], data }];
  };

const around = (size) => () => size + Math.floor(20 * uniform());

test.each([
  ['the same noise', {}, {}, { ok: true, random: true }],
  ['lengths that vary alike', { length: around(200) }, { length: around(200) }, { ok: true, random: true }],
  ['a bias under the noise', { bias: 1 }, {}, { ok: false }],
  ['too much noise', { noise: 5 }, {}, { ok: false }],
  ['no noise', { noise: 0 }, {}, { ok: false }],
  ['noise that the host lacks', {}, { noise: 0 }, { ok: false, tolerance: 1e-4 }],
  ['other lengths', { length: around(100) }, { length: around(200) }, { ok: false }],
  ['NaN', { bias: Number.NaN }, {}, { ok: false }],
])('%s', async (_, ours, theirs, expected) => {
  const draws = await drawOutputs(model(ours), [], 'fp32');
  expect(await compareWithHost(draws, model(theirs), [], 'fp32')).toMatchObject([expected]);
});
