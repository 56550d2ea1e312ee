import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { emptyFolder, sinter } from './testing/command.js';
import { mockMachine } from './testing/mock-libraries.js';

async function doctor(variables) {
  const { status, json } = await sinter(['doctor', '--json'], variables);
  expect(status).toBe(json.ok ? 0 : 1);
  return { ok: json.ok, ...Object.fromEntries(json.checks.map((check) => [check.name, check])) };
}

const saying = (status, detail) => expect.objectContaining({ status, detail: expect.stringMatching(detail) });

test('it gives each version and path, and fails a GPU that cannot run the convolution', async () => {
  const machine = mockMachine();
  const found = (version, file) => ({ version, path: join(machine.SINTER_LIBRARY_PATH, file), status: 'ok' });
  expect(await doctor(machine)).toMatchObject({
    ok: false,
    driver: saying('ok', /CUDA 12\.4/),
    'GPU 0': saying('ok', /^Mock GPU, compute capability 9\.0, 8\.0 GiB$/),
    NVRTC: found('12.9', 'libnvrtc.so.12'),
    cuBLASLt: found('12.9.1', 'libcublasLt.so.12'),
    cuDNN: { ...found('9.19.0', 'libcudnn.so.9'), source: 'SINTER_LIBRARY_PATH' },
    convolution: saying('fault', /NOT_SUPPORTED/),
    'onnxruntime-node': { status: 'ok', version: expect.stringMatching(/^1\./) },
  });
});

test.each([
  [{ MOCK_DRIVER: '11080' }, 'driver', saying('fault', /too old for CUDA 12 \(it runs up to 11.8\)\. Update/)],
  [{ CUDA_VISIBLE_DEVICES: '' }, 'driver', saying('fault', /CUDA_VISIBLE_DEVICES="" leaves no GPU visible\. Unset/)],
  [{ MOCK_CUDNN: '91400' }, 'cuDNN', saying('warning', /miscompute/)],
  [{ MOCK_CUDNN_CUDA: '13000' }, 'cuDNN', saying('warning', /is for CUDA 13, not 12.*sinter setup/)],
])('with %j it gives the cause and the cure', async (changes, name, check) => {
  expect((await doctor({ ...mockMachine(), ...changes }))[name]).toEqual(check);
});

test('a damaged cuDNN and a cache that cannot be written are warnings, and the convolution is checked', async () => {
  const [machine, file] = [mockMachine(), join(emptyFolder(), 'file')];
  writeFileSync(join(machine.SINTER_LIBRARY_PATH, 'libcudnn.so.9'), 'cut off');
  writeFileSync(file, '');
  expect(await doctor({ ...machine, SINTER_DEVICE: 'cpu', SINTER_CACHE_DIR: join(file, 'cache') })).toMatchObject({
    ok: true,
    cuDNN: saying('warning', /file too short/),
    cache: saying('warning', /ENOTDIR.*SINTER_CACHE_DIR/),
    convolution: saying('ok', /^right, .* on cpu, by reference kernels$/),
    device: saying('warning', /reference device/),
  });
});

test.runIf(process.env.SINTER_DEVICE === 'cuda')('a real GPU passes', async () => {
  expect(await doctor({})).toMatchObject({ ok: true, convolution: saying('ok', /^right/) });
});
