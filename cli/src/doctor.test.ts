import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { stubMachine } from '../../packages/cuda/src/testing/stub-machine.js';
import { emptyFolder, sinter } from './testing/command.js';

async function doctor(variables) {
  const { status, json } = await sinter(['doctor', '--json'], variables);
  expect(status).toBe(json.ok ? 0 : 1);
  return { ok: json.ok, ...Object.fromEntries(json.checks.map((check) => [check.name, check])) };
}

const saying = (status, detail) => expect.objectContaining({ status, detail: expect.stringMatching(detail) });

test('it gives each version and path, and fails a GPU that computes nothing', async () => {
  const machine = stubMachine();
  const found = (version, file) => ({ version, path: join(machine.SINTER_LIBRARY_PATH, file), status: 'ok' });
  expect(await doctor(machine)).toMatchObject({
    ok: false,
    driver: saying('ok', /CUDA 12\.4/),
    'GPU 0': saying('ok', /^Stub GPU, compute capability 9\.0, 8\.0 GiB$/),
    NVRTC: found('12.9', 'libnvrtc.so.12'),
    cuBLASLt: found('12.9.2', 'libcublasLt.so.12'),
    cuDNN: { ...found('9.19.0', 'libcudnn.so.9'), source: 'SINTER_LIBRARY_PATH' },
    'self-check': saying('fault', /generated kernels failed on Stub GPU/),
    'onnxruntime-node': { status: 'ok', version: expect.stringMatching(/^1\./) },
  });
});

test.each([
  [{ STUB_DRIVER: '11080' }, 'driver', saying('fault', /too old for CUDA 12 \(it runs up to 11.8\)\. Update/)],
  [{ CUDA_VISIBLE_DEVICES: '' }, 'driver', saying('fault', /CUDA_VISIBLE_DEVICES="" leaves no GPU visible\. Unset/)],
  [{ STUB_CUDNN_CUDA: '13000' }, 'cuDNN', saying('warning', /is for CUDA 13, not 12.*sinter setup/)],
])('with %j it gives the cause and the cure', async (changes, name, check) => {
  expect((await doctor({ ...stubMachine(), ...changes }))[name]).toEqual(check);
});

test.each([
  [
    { STUB_CARD: '75', STUB_CLAIMS_POOLS: '0', STUB_CUDNN: '91400' },
    [/no Tensor Cores for tf32.*'fp16'/, /no memory pools/, /miscompute 3D/],
  ],
  [
    { STUB_CARD: '120', STUB_NVRTC: '12040', STUB_CUBLAS: '130501' },
    [/PTX for compute_90.*setup/, /out of bounds.*setup/],
  ],
  [
    { STUB_CARD: '100', STUB_INTEGRATED: '1', STUB_CUBLAS: '120901' },
    [/at most 6.0 GiB.*memoryLimit/, /12.9.1 has a fast algorithm.*setup/],
  ],
  [{ STUB_CUDNN: '92301', STUB_CARD: '86' }, [/9.23.1 has an engine that is not deterministic.*setup/]],
])('with %j it warns of what differs, with the cure', async (changes, warnings) => {
  const { json } = await sinter(['doctor', '--json'], { ...stubMachine(), ...changes });
  const details = json.checks.filter(({ status }) => status === 'warning').map(({ detail }) => detail);
  expect(details).toEqual(warnings.map((warning) => expect.stringMatching(warning)));
});

test('a damaged cuDNN and a cache that cannot be written are warnings, and the convolution is checked', async () => {
  const [machine, file] = [stubMachine(), join(emptyFolder(), 'file')];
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
  expect(await doctor({})).toMatchObject({
    ok: true,
    'self-check': saying('ok', /cuBLASLt, cuDNN/),
    convolution: saying('ok', /^right/),
  });
});
