import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { Tensor } from 'onnxruntime-node';
import { expect, it } from 'vitest';
import { fixed, floats, longs, noise, single } from '../testing/models.js';
import { runOp } from '../testing/sessions.js';

const scalar = (value) => longs([value], []);

it.for([
  ['Resize', [noise([1, 1, 400, 40]), undefined, floats([1, 1, 1e8, 1])]],
  ['Pad', [floats([1, 2]), longs([0, 1e12])], { mode: 'edge' }],
  ['Tile', [longs([1, 2]), longs([1e12])]],
  ['Range', [scalar(0), scalar(1e12), scalar(1)]],
])('%s finds no room for a huge result', ([op, operands, attributes]) =>
  expect(runOp(op, operands, attributes)).rejects.toMatchObject({ code: 'OUT_OF_MEMORY' }),
);

it.for([
  [
    'GRU',
    () => [new Tensor(new Float32Array(1e6), [1e6, 1, 1]), noise([1, 3, 1]), noise([1, 3, 1])],
    { hidden_size: 1 },
    65536,
  ],
  [
    'MelWeightMatrix',
    () => [scalar(1e6), scalar(1e6), scalar(16000), floats([0], []), floats([8000], [])],
    {},
    2 ** 24,
  ],
])('%s states the limit of what is built on the host', ([op, operands, attributes, limit]) =>
  expect(runOp(op, operands(), attributes)).rejects.toMatchObject({
    code: 'UNSUPPORTED',
    message: expect.stringContaining(`the limit is ${limit}`),
  }),
);

it('resizes 960,000 samples by 3 in a heap of 256 MB', async () => {
  const { model } = single('Resize', [{ type: 'float32', dims: [1, 1, 'n'] }, undefined, fixed(floats([1, 1, 3]))]);
  const script = `
    import { register } from '@sinter/onnxruntime';
    import * as ort from 'onnxruntime-node';
    register(ort);
    const session = await ort.InferenceSession.create(Buffer.from(process.argv[1], 'hex'), { executionProviders: [{ name: 'sinter', strict: true }] });
    const { y } = await session.run({ x0: new ort.Tensor(new Float32Array(960000).map((_, i) => i), [1, 1, 960000]) });
    console.log(y.data.length, y.data.every((sample, i) => sample === Math.floor(i / 3)));`;
  const flags = ['--max-old-space-size=256', '--input-type=module', '-e', script, Buffer.from(model).toString('hex')];
  const { stdout } = await promisify(execFile)(process.execPath, flags, {
    cwd: fileURLToPath(new URL('.', import.meta.url)),
  });
  expect(stdout.trim()).toBe('2880000 true');
});
