import { release } from 'node:os';
import * as s from '@sinter/core';
import { Runtime } from '@sinter/runtime';
import { afterEach, expect, test, vi } from 'vitest';
import { hostDevice } from '../testing/devices.js';
import { hostAddon } from '../testing/host-addon.js';
import { capabilitiesOf, targetOf } from './capabilities.js';
import { describeCard } from './findings.js';

vi.mock('node:os', async (original) => ({ ...(await original()), release: vi.fn(() => '6.8.0-generic') }));
afterEach(() => vi.restoreAllMocks());

const GIB = 2 ** 30;
const cardWith = (card) => hostAddon({ card }).describeGpu(0);
const HOPPER = cardWith({ name: 'H100', architecture: 90, memory: 80 * GIB, sharedMemoryPerBlock: 227 << 10 });

test('a GPU acts as an older card, and never as a newer one', () => {
  expect(capabilitiesOf(HOPPER)).toMatchObject({ tf32: true, bf16: true, fp8: true, pools: true, emulated: false });
  expect(capabilitiesOf(HOPPER, s.EMULATIONS.parse(' SM_75, no-pools'))).toMatchObject({
    ...{ name: 'H100 acting as T4', architecture: 75, memory: 15 * GIB, sharedMemoryPerBlock: 65536 },
    ...{ tf32: false, bf16: false, fp8: false, pools: false, emulated: true },
  });
  expect(() => capabilitiesOf(cardWith({}), ['sm_86'])).toThrow(/cannot act as the newer RTX 3060/);
  for (const wrong of ['sm_75,sm_86', 'sm_70', 75]) expect(s.EMULATIONS.parse(wrong)).toBeUndefined();
});

test.each([
  [90, [], 'sm_90a'],
  [90, ['sm_86'], 'compute_86'],
  [120, [], 'compute_90'],
  [88, [], 'compute_87'],
])('a card of %i that emulates %j compiles for %s', (architecture, emulate, target) => {
  expect(targetOf(capabilitiesOf({ ...HOPPER, architecture }, emulate), [75, 80, 86, 87, 89, 90])).toBe(target);
});

function squareOn(device, precision, dtype = 'float32') {
  const planMatmul = vi.spyOn(device.context.gpu.addon, 'planMatmul');
  const runtime = new Runtime(device);
  const x = runtime.fromHost(s.encode(new Array(256).fill(1), dtype), [16, 16], dtype);
  const f = runtime.compile(([given]) => [s.matmul(given, given)], [x], precision);
  expect(new Set(s.decode(runtime.read(f.run([x])[0]), dtype))).toEqual(new Set([16]));
  const { typeA, tf32 } = planMatmul.mock.calls[0][1];
  return { typeA, tf32 };
}

test('a T4 computes in fp32 what it has no Tensor Cores for, and warns only of bf16', () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const t4 = () => hostDevice({ card: { name: 'Tesla T4', architecture: 75 } });
  expect(squareOn(hostDevice(), 'tf32')).toEqual({ typeA: 'float32', tf32: true });
  expect(squareOn(t4(), 'tf32')).toEqual({ typeA: 'float32', tf32: false });
  expect(warn).not.toHaveBeenCalled();
  expect(squareOn(t4(), 'bf16')).toEqual({ typeA: 'float32', tf32: false });
  expect(squareOn(t4(), 'tf32', 'bfloat16').typeA).toBe('bfloat16');
  expect(warn.mock.calls).toEqual([
    [expect.stringMatching(/Tesla T4.*computes in fp32/), { code: 'SINTER_NO_BF16' }],
    [expect.stringMatching(/Tesla T4.*Use float16/), { code: 'SINTER_NO_BF16' }],
  ]);
});

test("a T4's profile neither reports tf32 nor advises it", () => {
  const runtime = new Runtime(hostDevice({ emulate: ['sm_75'] }));
  runtime.peak = () => ({ gigabytesPerSecond: 1, teraflops: { fp32: 1, tf32: 1, fp16: 8, bf16: 1 } });
  const x = runtime.fromHost(new Float32Array(256), [16, 16], 'float32');
  const profile = String(runtime.profile(() => runtime.hold(s.matmul(x, x))));
  expect(profile).toMatch(/no Tensor Cores for fp32. Set precision to 'fp16'/);
  expect(profile).not.toMatch(/tf32|bf16/);
});

test.each([
  [true, '100%', 6],
  [true, '50%', 3],
  [true, 7 * GIB, 7],
  [false, '100%', 8],
])("where the GPU's memory is the system's (%s), %s of 8 GiB is %i", (integrated, memoryLimit, gibibytes) => {
  const device = hostDevice({ memory: 8 * GIB, card: { integrated } });
  device.configure({ memoryLimit, allocation: 'first-use' });
  expect(device.memory().limit).toBe(gibibytes * GIB);
});

test('under WSL, doctor is told of the limits', () => {
  release.mockReturnValueOnce('6.6.87.2-microsoft-standard-WSL2');
  expect(describeCard(cardWith({ tcc: false }), []).notes).toEqual([expect.stringMatching(/pins little.*memoryLimit/)]);
});

test.each([true, false])('under WSL, what would spill is out of memory (pools: %s)', (pools) => {
  release.mockReturnValueOnce('6.6.87.2-microsoft-standard-WSL2');
  const device = hostDevice({ card: { tcc: false, pools } });
  const { addon } = device.context.gpu;
  // Other programs have all but 200 MiB, which the driver does not let stop it.
  addon.available = () => Math.max(0, (200 << 20) - addon.reserved());
  device.allocate(64 << 20);
  expect(() => device.allocate(256 << 20)).toThrow(expect.objectContaining({ code: 'OUT_OF_MEMORY' }));
  expect(device.memory().reserved).toBe(64 << 20);
});
