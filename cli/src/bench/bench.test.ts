import { expect, test } from 'vitest';
import { stubMachine } from '../../../packages/cuda/src/testing/stub-machine.js';
import { fileOf, npy } from '../testing/arrays.js';
import { sinter } from '../testing/command.js';
import { graphFile, layersFile, noisyFile, onnxFile } from '../testing/models.js';

test.each([
  ['an ONNX model', () => [onnxFile(), '--dim', 'side=6'], [2, 2, 6, 6], ['Scaler'], 'y'],
  ['a layers model', () => [layersFile()], [2, 8], [], 'dense'],
])('%s is compared and timed', async (_, args, shape, onHost, name) => {
  const { status, json } = await sinter(['bench', ...args(), '--batch=2', '--runs=3', '--precision=fp16', '--json']);
  const timing = { runs: 3 };
  expect(json).toMatchObject({ inputs: [{ shape }], onHost, milliseconds: { sinter: timing, baseline: timing } });
  // No error at all would mean that one path had been compared with itself.
  expect(json.outputs).toMatchObject([
    { name, ok: true, error: expect.toSatisfy((error) => error > 1e-6 && error < 1e-2) },
  ]);
  expect([status, json.speedUp]).toEqual([0, json.milliseconds.baseline.median / json.milliseconds.sinter.median]);
});

test('a range of sizes is served as traffic', async () => {
  const { status, json } = await sinter(['bench', onnxFile(), '--batch=1..3', '--dim=side=4..9', '--runs=6', '--json']);
  const timing = { runs: 6, mean: expect.any(Number) };
  expect([status, json]).toMatchObject([
    0,
    { outputs: [{ ok: true }], traffic: { requests: 6 }, milliseconds: { sinter: timing, baseline: timing } },
  ]);
  expect(json.speedUp).toBeCloseTo(json.milliseconds.baseline.mean / json.milliseconds.sinter.mean);
});

test('a model that draws random numbers is compared on a real input', async () => {
  const x = fileOf('x.npy', npy('<f8', [1, 300], new Float64Array(300).fill(5)));
  const { status, stdout } = await sinter(['bench', noisyFile(), '--input', x, '--runs=1']);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/\[1,300\] from a file.*ok: y: random.*ok: r: error/s)]);
});

test('explain says what is claimed with no GPU, or with sizes missing', async () => {
  const onHost = [{ op: 'Scaler', reason: expect.any(String) }];
  const noGpu = await sinter(['explain', onnxFile(), '--json'], { SINTER_DEVICE: 'auto', CUDA_VISIBLE_DEVICES: '' });
  expect(noGpu).toMatchObject({ status: 0, stderr: '', json: { device: 'none', steps: [], onHost } });
  const { status, stdout } = await sinter(['explain', onnxFile()]);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/add --dim side=SIZE.*1 of 2 nodes.*Scaler/s)]);
});

test('results that differ fail the command', async () => {
  const w = { type: 'float32', dims: [1, 2, 2, 2], data: new Float32Array(8).fill(1e6) };
  const { status, stdout } = await sinter(['bench', onnxFile({ w }), '--dim=side=3', '--runs=1', '--precision=fp16']);
  expect([status, stdout]).toEqual([1, expect.stringMatching(/FAILED: y: .*infinity.*but the results differ/s)]);
  expect(stdout).toMatch(/overflow +Conv 'c' left its range.*keepFloat32/);
});

test('the layer that overflows is named', async () => {
  const file = layersFile({ weights: new Float32Array(16).fill(1e6), activation: 'linear' });
  const { status, json } = await sinter(['bench', file, '--batch=2', '--runs=1', '--precision=fp16', '--json']);
  expect([status, json.overflow]).toEqual([1, expect.stringMatching(/^The layer 'dense' .* left its range/)]);
});

test("explain gives the steps and what is left to the host, without a name's control characters", async () => {
  const { status, stdout } = await sinter(['explain', onnxFile(), '--shape', 'x=1x2x5x5']);
  expect([status, stdout]).toEqual([0, expect.stringMatching(/conv.*1 of 2 nodes.*Scaler +last\\u001b\[2J +\S/s)]);
});

test('explain takes a graph model', async () => {
  const { json } = await sinter(['explain', graphFile(), '--json']);
  expect(json).toMatchObject({ steps: [{ ops: expect.stringContaining('matmul') }], onHost: [] });
});

test.each([
  ['a cut ONNX file', () => onnxFile({ edit: (bytes) => bytes.subarray(0, 200) }), /cannot be loaded.*parsing/is],
  [
    'a weight that claims more than it holds',
    () => onnxFile({ w: { type: 'float32', dims: [2 ** 20, 2, 2 ** 10, 2 ** 10], data: Float32Array.of(1) } }),
    /cannot be loaded/,
  ],
  ['a huge input', () => onnxFile({ dims: [1, 2, 2 ** 20, 2 ** 20] }), /would take .* and the most is/],
  ['a cut weight file', () => layersFile({ weights: new Uint8Array(7) }), /too short/],
  ['a layer far larger than its weights', () => layersFile({ units: 2 ** 40 }), /cannot be loaded/],
])('%s is an error', async (_, file, message) => {
  expect(await sinter(['bench', file(), '--json'])).toMatchObject({
    status: 1,
    json: { error: { code: 'BAD_MODEL', message: expect.stringMatching(message) } },
  });
});

test('with no GPU it says why, and compares nothing', async () => {
  const { status, stderr } = await sinter(['bench', onnxFile()], { ...stubMachine(), CUDA_VISIBLE_DEVICES: '' });
  expect([status, stderr]).toEqual([1, expect.stringMatching(/^sinter: CUDA_VISIBLE_DEVICES="" leaves no GPU/)]);
});
