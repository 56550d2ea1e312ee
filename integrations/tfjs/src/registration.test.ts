import { SinterError } from '@sinter/core';
import * as tf from '@tensorflow/tfjs';
import { expect, test, vi } from 'vitest';
import { configure, stats, synchronize, warmup } from './index.js';

vi.mock('@sinter/cuda', () => ({
  openCudaDevice: () => {
    throw new SinterError('NO_GPU', 'no driver was found');
  },
}));

// The tests follow one process from its start, so their order matters.
test('a GPU that is asked for by name and is missing fails the first op', () => {
  configure({ device: 'cuda' });
  expect(() => tf.scalar(1)).toThrow('no driver was found');
});

test("with auto and no GPU, one warning is given and tfjs's next backend serves at once", () => {
  const warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  const printed = vi.spyOn(console, 'warn').mockImplementation(() => {});
  configure({ device: 'auto' });
  expect(tf.tidy(() => tf.add(1, 2)).arraySync()).toBe(3);
  expect(tf.getBackend()).toBe('cpu');
  const work = vi.fn();
  warmup(work);
  synchronize();
  expect(work).toHaveBeenCalledOnce();
  expect(stats()).toBeUndefined();
  expect(warnings.mock.calls.map(([message]) => message)).toEqual([expect.stringContaining('no driver was found')]);
  expect(printed.mock.calls.flat().join()).not.toMatch(/sinter/i);
});

test('selecting the backend by name then fails, with the cause and no stack trace', async () => {
  const printed = vi.spyOn(console, 'warn').mockImplementation(() => {});
  expect(await tf.setBackend('sinter')).toBe(false);
  expect(printed.mock.calls.at(-1)).toEqual(["the backend 'sinter' needs a GPU: no driver was found"]);
});
