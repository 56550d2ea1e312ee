import { ReferenceDevice } from '@sinter/cpu';
import { afterEach, describe, expect, test, vi } from 'vitest';

const openCudaDevice = vi.hoisted(() => vi.fn());
vi.mock('@sinter/cuda', () => ({ openCudaDevice }));

/** The package as a new process would find it, with or without a GPU. */
async function load(hasGpu) {
  vi.resetModules();
  openCudaDevice.mockReset().mockImplementation(function* () {
    yield;
    if (hasGpu) return new ReferenceDevice();
    throw new Error('no driver was found');
  });
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const runtime = await import('./index.js');
  return { ...runtime, warn, find: (device) => runtime.findRuntime(runtime.settingsWith({ device })) };
}

afterEach(() => vi.restoreAllMocks());

describe('the choice of device', () => {
  test('cpu never looks for a GPU', async () => {
    const { find, referenceRuntime } = await load(true);
    expect(find('cpu')).toBe(referenceRuntime());
    expect(openCudaDevice).not.toHaveBeenCalled();
  });

  test('each GPU has one runtime, however it is named', async () => {
    const { find, runtimeOf, whyNoGpu } = await load(true);
    expect(new Set(['auto', 'cuda', 'cuda:0', 'cuda:1'].map(find)).size).toBe(2);
    expect(openCudaDevice.mock.calls.map(([{ index }]) => index)).toEqual([0, 1]);
    expect(runtimeOf(find('cuda:1').scalar(1, 'float32'))).toBe(find('cuda:1'));
    expect(whyNoGpu()).toBeUndefined();
  });

  test('a synchronous call finishes the opening that an asynchronous one began', async () => {
    const { find, findRuntimeAsync, settingsWith } = await load(true);
    const early = findRuntimeAsync(settingsWith({ device: 'auto' }));
    expect(find('cuda')).toBe(await early);
    expect(openCudaDevice).toHaveBeenCalledOnce();
  });

  test('callers that wait for a GPU in vain get one warning between them', async () => {
    const { findRuntimeAsync, settingsWith, warn } = await load(false);
    const find = (device) => findRuntimeAsync(settingsWith({ device }));
    expect(await Promise.all([find('auto'), find('auto')])).toEqual([undefined, undefined]);
    expect(warn).toHaveBeenCalledOnce();
    await expect(find('cuda')).rejects.toThrow('no driver was found');
  });

  test('with no GPU, auto warns once with the cause, and cuda fails', async () => {
    const { find, warn, whyNoGpu } = await load(false);
    expect([find('auto'), find('auto'), whyNoGpu()]).toEqual([undefined, undefined, 'no driver was found']);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('no driver was found'), { code: 'SINTER_NO_GPU' }]]);
    expect(() => find('cuda')).toThrow('no driver was found');
  });
});
